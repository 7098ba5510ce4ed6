// Views: the result, the past and the fresh positions with the result's shape, the starts, and one
// without data whose offset is the position. Given: T.

struct Arguments {
  Layout<5> layout;
  i64 pastLength;
  i64 freshLength;
  i64 freshStride;
  i64 isInPlace;
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.layout.packs()) return;
  const auto at = packAt(arguments.layout, threadNumber());
  const i64 start = *at.address<i64>(3);
  const i64 position = at.offset[4];
  Pack<T> pack = {};
  if (position < start && position < arguments.pastLength) {
    if (arguments.isInPlace != 0) return;
    pack = at.load<T>(1);
  } else if (position >= start && position - arguments.freshLength < start) {
    pack = at.load<T>(2, -start * arguments.freshStride);
  }
  at.store(0, pack);
}
