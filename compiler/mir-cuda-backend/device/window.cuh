// A window that slides over kSpatial axes. The last kSpatial views of each layout have no data:
// their offsets are coordinates in the padded input.

struct Spatial {
  i64 extent, stride, padBefore, padAfter;
};

struct Tap {
  i64 bytes;
  bool isInside;
  bool isWithinPadding;
};

template <int N, int M>
DEVICE Tap locateTap(const Spatial (&axes)[kSpatial], const Cursor<N>& window,
                     const Cursor<M>& within) {
  Tap tap = {0, true, true};
#pragma unroll
  for (int i = 0; i < kSpatial; ++i) {
    const i64 index =
        window.offset[N - kSpatial + i] + within.offset[M - kSpatial + i] - axes[i].padBefore;
    tap.bytes += index * axes[i].stride;
    tap.isInside &= index >= 0 && index < axes[i].extent;
    tap.isWithinPadding &= index < axes[i].extent + axes[i].padAfter;
  }
  return tap;
}
