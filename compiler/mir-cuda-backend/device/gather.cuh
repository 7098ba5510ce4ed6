// Views: the result, the data without its indexed axes, then the indices. Given: T.

struct Arguments {
  Layout<2 + kIndices> layout;
  Indexing indexing;
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.layout.packs()) return;
  const auto at = packAt(arguments.layout, threadNumber());
  bool lanesShareIndices = true;
#pragma unroll
  for (int i = 0; i < kIndices; ++i) lanesShareIndices &= at.isRepeated(2 + i);

  Pack<T> pack = {};
  i64 bytes = 0, cell = 0;
  if (lanesShareIndices) {
    if (arguments.indexing.locate(at, 0, bytes, cell)) pack = at.load<T>(1, bytes);
  } else {
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane) {
      if (at.has(lane) && arguments.indexing.locate(at, lane, bytes, cell))
        pack.lanes[lane] = *at.address<T>(1, bytes + lane * at.step[1]);
    }
  }
  at.store(0, pack);
}
