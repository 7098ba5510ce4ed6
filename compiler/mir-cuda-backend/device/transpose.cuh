// A formula of one operand that is contiguous down the columns, while its result is along the rows.
// A tile passes through shared memory, so that both sides are coalesced.

constexpr int kTile = 32;

struct Arguments {
  Layout<2> planes;  // The result, then the operand.
  i64 rows, columns;
  i64 resultRowStride, operandColumnStride;  // In elements.
};

DEVICE void run(const Arguments& arguments) {
  __shared__ Raw tile[kTile][kTile + 1];
  const u32 across = (arguments.columns + kTile - 1) / kTile;
  const u32 down = (arguments.rows + kTile - 1) / kTile;
  const Index left = Index(blockIdx.x % across) * kTile;
  const Index top = Index(blockIdx.x / across % down) * kTile;
  const auto plane = elementAt(arguments.planes, blockIdx.x / across / down);

  for (int j = threadIdx.y; j < kTile; j += blockDim.y) {
    const Index row = top + threadIdx.x, column = left + j;
    if (row < Index(arguments.rows) && column < Index(arguments.columns))
      tile[j][threadIdx.x] =
          plane.address<Raw>(1)[column * Index(arguments.operandColumnStride) + row];
  }
  __syncthreads();
  for (int i = threadIdx.y; i < kTile; i += blockDim.y) {
    const Index row = top + i, column = left + threadIdx.x;
    if (row < Index(arguments.rows) && column < Index(arguments.columns)) {
      plane.address<Result>(0)[row * Index(arguments.resultRowStride) + column] =
          applyFormula({{tile[threadIdx.x][i]}}, plane).lanes[0];
    }
  }
}
