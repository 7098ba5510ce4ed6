// Copies each tap of each window to a place of its own. Given: T.

struct Arguments {
  // The result, the operand's plane, then the tap's coordinates, which are the same for all the
  // lanes of a pack.
  Layout<2 + kSpatial> taps;
  Spatial axes[kSpatial];
};

DEVICE void run(const Arguments& arguments) {
  if (threadNumber() >= arguments.taps.packs()) return;
  const auto tap = packAt(arguments.taps, threadNumber());
  Index bytes = 0;
  bool isInside = true;
#pragma unroll
  for (int i = 0; i < kSpatial; ++i) {
    const Spatial& axis = arguments.axes[i];
    const Index index = tap.offset[2 + i] - Index(axis.padBefore);
    isInside = isInside && index >= 0 && index < Index(axis.extent);
    bytes += (isInside ? index : 0) * Index(axis.stride);
  }
  tap.store(0, isInside ? tap.load<T>(1, bytes) : Pack<T>{});
}
