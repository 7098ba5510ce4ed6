// Given: T, identity(), combine(), kIsMean, kCountsPadding.

struct Arguments {
  Layout<2 + kSpatial> windows;  // The result, then the operand's plane.
  Layout<kSpatial> taps;
  Spatial axes[kSpatial];
};

KERNEL run(BY_VALUE Arguments arguments) {
  if (threadNumber() >= arguments.windows.packs()) return;
  const auto window = packAt(arguments.windows, threadNumber());
  Value<T> total = identity();
  i64 count = 0;
  for (i64 i = 0; i < arguments.taps.packs(); ++i) {
    const Tap tap = locateTap(arguments.axes, window, packAt(arguments.taps, i));
    if (tap.isInside) total = combine(total, widen(*window.address<T>(1, tap.bytes)));
    count += kCountsPadding ? tap.isWithinPadding : tap.isInside;
  }
  *window.address<T>(0) = narrow<T>(kIsMean ? total / Value<T>(count) : total);
}
