// Where indices repeat, the last update must win. So one launch clears the cells that they select,
// a second leaves in each the last position that selects it, and only that one writes in the third.
// Views: the updates, the result without its indexed axes, a count of positions among the indices,
// then the indices. Given: T.

enum Phase : i64 { kClear, kClaim, kWrite };

struct Arguments {
  Layout<3 + kIndices> layout;
  Indexing indexing;
  u64* winners;
  Phase phase;
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.layout.packs()) return;
  const auto at = packAt(arguments.layout, threadNumber());
  i64 bytes = 0, cell = 0;
  if (!arguments.indexing.locate(at, 0, bytes, cell)) return;
  u64* winner = arguments.winners + cell;
  const u64 position = at.offset[2];
  if (arguments.phase == kClear) *winner = 0;
  if (arguments.phase == kClaim) atomicMax(winner, position);
  if (arguments.phase == kWrite && *winner == position)
    *at.address<T>(1, bytes) = *at.address<T>(0);
}
