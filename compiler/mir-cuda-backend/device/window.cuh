// A window that slides over kSpatial axes. The last kSpatial views of its layout have no data:
// their offsets are coordinates in the padded input, and are the same for all the lanes of a pack.

struct Spatial {
  i64 extent, stride, padBefore, padAfter;
  i64 taps, dilation, filterStride;
};

struct Tap {
  Index bytes;
  Index filterBytes;
  bool isInside;
  bool isWithinPadding;
};

template <int kAxis = 0, int N, class Visit>
DEVICE void forEachTap(const Spatial (&axes)[kSpatial], const Cursor<N>& window, Visit visit,
                       Tap outer = {0, 0, true, true}) {
  if constexpr (kAxis == kSpatial) {
    visit(outer);
  } else {
    const Spatial& axis = axes[kAxis];
    const Index first = window.offset[N - kSpatial + kAxis] - Index(axis.padBefore);
#pragma unroll 1
    for (Index i = 0; i < Index(axis.taps); ++i) {
      const Index index = first + i * Index(axis.dilation);
      const bool isInside = index >= 0 && index < Index(axis.extent);
      const Tap tap = {outer.bytes + (isInside ? index : 0) * Index(axis.stride),
                       outer.filterBytes + i * Index(axis.filterStride), outer.isInside && isInside,
                       outer.isWithinPadding && index < Index(axis.extent + axis.padAfter)};
      forEachTap<kAxis + 1>(axes, window, visit, tap);
    }
  }
}
