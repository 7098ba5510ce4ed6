// The positions of a Scatter's indices are sorted by their targets. The first of those that share
// one combines them all, in their order, so that a sum rounds as the interpreter's does. Given: T
// and combine().

struct Arguments {
  // The result and the updates, both without the indices' axes, then a count of sorted positions.
  Layout<3> layout;
  const i64* sorted;
  const i64* targets;
  const i64* sources;
  i64 positions;
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.layout.packs()) return;
  const auto at = packAt(arguments.layout, threadNumber());
  const auto targetOf = [&](i64 i) { return arguments.targets[arguments.sorted[i]]; };
  const i64 first = at.offset[2];
  const i64 target = targetOf(first);
  if (target < 0 || (first > 0 && targetOf(first - 1) == target)) return;

  T total = *at.address<T>(0, target);
  for (i64 i = first; i < arguments.positions && targetOf(i) == target; ++i) {
    const T update = *at.address<T>(1, arguments.sources[arguments.sorted[i]]);
    total = narrow<T>(combine(widen(total), widen(update)));
  }
  *at.address<T>(0, target) = total;
}
