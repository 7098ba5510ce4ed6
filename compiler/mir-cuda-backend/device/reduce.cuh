// Each row of the grid reduces its own part of the elements.
// Given: T, Total, Result, kIsMean, identity(), combine() and quotient().

struct Arguments {
  Layout<2> kept;  // The operand, then the result.
  Layout<1> reduced;
  i64 resultPartStride;
  i64 count;
};

DEVICE void run(const Arguments& arguments) {
  const auto kept = elementAt(arguments.kept, rowNumber());
  const Index packs = kept.count == 0 ? 0 : arguments.reduced.packs();
  Total total = identity();
  for (Index i = blockIdx.y * blockDim.x + threadIdx.x; i < packs; i += gridDim.y * blockDim.x) {
    const auto at = packAt(arguments.reduced, i);
    const Pack<T> pack = at.load<T>(0, kept.offset[0]);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (at.has(lane)) total = combine(total, Total(widen(pack.lanes[lane])));
    }
  }
  total = acrossRow(total, [](Total x, Total y) -> Total { return combine(x, y); });
  if (kept.count == 0 || threadIdx.x != 0) return;
  if (kIsMean) total = quotient(total, Total(arguments.count));
  *kept.address<Result>(1, blockIdx.y * arguments.resultPartStride) = narrow<Result>(total);
}
