// Kernels in which blockDim.x threads, a power of two, share a row, and a block has blockDim.y
// rows.

DEVICE Index rowNumber() { return Index(blockIdx.x) * Index(blockDim.y) + Index(threadIdx.y); }

// Gives each thread the combination of the values of its row. The whole block must call it.
template <class T, class Combine>
DEVICE T acrossRow(T value, Combine combine) {
#pragma unroll
  for (int lanes = 1; lanes < kWarpSize; lanes *= 2) {
    const T other = shuffleXor(value, lanes);
    if (lanes < blockDim.x) value = combine(value, other);
  }
  if (blockDim.x <= kWarpSize) return value;

  __shared__ T ofWarp[kMostThreads / kWarpSize];
  const int warps = blockDim.x / kWarpSize;
  const int first = threadIdx.y * warps;
  if (threadIdx.x % kWarpSize == 0) ofWarp[first + threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = ofWarp[first];
#pragma unroll 1
  for (int warp = 1; warp < warps; ++warp) value = combine(value, ofWarp[first + warp]);
  __syncthreads();
  return value;
}

struct Plus {
  template <class T>
  DEVICE T operator()(T x, T y) const {
    return x + y;
  }
};

// It may drop a NaN, which a softmax meets again in its sum.
struct Larger {
  template <class T>
  DEVICE T operator()(T x, T y) const {
    return x > y ? x : y;
  }
};

// One thread's share of a row. `read` gives the pack at a cursor. The first few, which for most
// rows are all, stay in registers between passes.
template <int N, class Read, class Packed>
struct Share {
  // Reading loose packs takes too much code to repeat.
  static constexpr int kHeld = kHasWholePacks ? 4 : 1;

  Cursor<N> row;
  Read read;
  Packed held[kHeld];

  DEVICE Cursor<N> at(Index pack) const {
    return row.at((pack * Index(blockDim.x) + Index(threadIdx.x)) * kWidth);
  }

  template <class Visit>
  DEVICE void forEachPack(Visit visit) const {
#pragma unroll
    for (int pack = 0; pack < kHeld; ++pack) {
      if (at(pack).count != 0) visit(at(pack), held[pack]);
    }
#pragma unroll 1
    for (Index pack = kHeld; at(pack).count != 0; ++pack) visit(at(pack), read(at(pack)));
  }

  template <class Visit>
  DEVICE void forEachValue(Visit visit) const {
    forEachPack([&](const Cursor<N>& at, const Packed& pack) {
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        if (at.has(lane)) visit(widen(pack.lanes[lane]));
      }
    });
  }
};

template <int N, class Read>
DEVICE auto shareOfRow(const Layout<N>& layout, Read read) {
  const Cursor<N> row = rowStart(layout, rowNumber());
  Share<N, Read, decltype(read(row))> share = {row, read, {}};
#pragma unroll
  for (int pack = 0; pack < share.kHeld; ++pack) {
    if (share.at(pack).count != 0) share.held[pack] = read(share.at(pack));
  }
  return share;
}
