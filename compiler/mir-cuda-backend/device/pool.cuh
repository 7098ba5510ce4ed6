// Given: T, identity(), combine(), kIsMean, kCountsPadding.

struct Arguments {
  Layout<2 + kSpatial> windows;  // The result, then the operand's plane.
  Spatial axes[kSpatial];
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.windows.packs()) return;
  const auto window = packAt(arguments.windows, threadNumber());
  Value<T> totals[kWidth];
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) totals[lane] = identity();
  Index count = 0;
  forEachTap(arguments.axes, window, [&](const Tap& tap) {
    count += kCountsPadding ? tap.isWithinPadding : tap.isInside;
    if (!tap.isInside) return;
    const Pack<T> pack = window.load<T>(1, tap.bytes);
#pragma unroll
    for (int lane = 0; lane < kWidth; ++lane)
      totals[lane] = combine(totals[lane], widen(pack.lanes[lane]));
  });
  Pack<T> result;
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane)
    result.lanes[lane] = narrow<T>(kIsMean ? totals[lane] / Value<T>(count) : totals[lane]);
  window.store(0, result);
}
