// One thread for each pack of the result, for groups too thin to be worth a matrix product.

struct Arguments {
  // The result, the first plane of its group, its filter, then the epilogue's extras.
  Layout<kViews + kSpatial> windows;
  Spatial axes[kSpatial];
  i64 channels, planeStride, filterStride;
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.windows.packs()) return;
  const auto window = packAt(arguments.windows, threadNumber());
  Value<Raw> sums[kWidth] = {};
#pragma unroll 1
  for (Index channel = 0; channel < Index(arguments.channels); ++channel) {
    const Index plane = channel * Index(arguments.planeStride);
    const Index filter = channel * Index(arguments.filterStride);
    forEachTap(arguments.axes, window, [&](const Tap& tap) {
      const Pack<Raw> weights = window.load<Raw>(2, filter + tap.filterBytes);
      const Pack<Raw> x = tap.isInside ? window.load<Raw>(1, plane + tap.bytes) : Pack<Raw>{};
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane)
        sums[lane] = fma(widen(x.lanes[lane]), widen(weights.lanes[lane]), sums[lane]);
    });
  }
  Pack<Raw> raw;
#pragma unroll
  for (int lane = 0; lane < kWidth; ++lane) raw.lanes[lane] = narrow<Raw>(sums[lane]);
  window.store(0, applyFormula(raw, window));
}
