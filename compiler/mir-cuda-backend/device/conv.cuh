// One thread for each element of the result, for groups too thin to be worth a matrix product.

struct Arguments {
  // The result, the first plane of its group, its filter, then the epilogue's extras.
  Layout<kViews + kSpatial> windows;
  Layout<1 + kSpatial> taps;  // Within a filter.
  Spatial axes[kSpatial];
  i64 channels, planeStride, filterStride;
};

KERNEL run(BY_VALUE Arguments arguments) {
  if (threadNumber() >= arguments.windows.packs()) return;
  const auto window = packAt(arguments.windows, threadNumber());
  Value<Raw> sum = 0;
  for (i64 i = 0; i < arguments.taps.packs(); ++i) {
    const auto within = packAt(arguments.taps, i);
    const Tap tap = locateTap(arguments.axes, window, within);
    for (i64 channel = 0; channel < arguments.channels; ++channel) {
      const Raw weight =
          *window.address<Raw>(2, within.offset[0] + channel * arguments.filterStride);
      const Raw x = tap.isInside
                        ? *window.address<Raw>(1, tap.bytes + channel * arguments.planeStride)
                        : Raw();
      sum = fma(widen(x), widen(weight), sum);
    }
  }
  window.store(0, applyFormula({{narrow<Raw>(sum)}}, window));
}
