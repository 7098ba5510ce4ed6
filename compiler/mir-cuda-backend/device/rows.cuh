// Kernels in which blockDim.x threads, a power of two, share a row, and a block has blockDim.y
// rows.

DEVICE i64 rowNumber() { return i64(blockIdx.x) * blockDim.y + threadIdx.y; }

// Gives each thread the combination of the values of its row. The whole block must call it.
template <class T, class Combine>
DEVICE T acrossRow(T value, Combine combine) {
  for (int lanes = 1; lanes < kWarpSize && lanes < blockDim.x; lanes *= 2)
    value = combine(value, shuffleXor(value, lanes));
  if (blockDim.x <= kWarpSize) return value;

  __shared__ T ofWarp[kMostThreads / kWarpSize];
  const int warps = blockDim.x / kWarpSize;
  const int first = threadIdx.y * warps;
  if (threadIdx.x % kWarpSize == 0) ofWarp[first + threadIdx.x / kWarpSize] = value;
  __syncthreads();
  value = ofWarp[first];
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

// One thread's share of a row. `read` gives the pack at a cursor; the first, which for most rows is
// the only one, stays in registers between passes.
template <int N, class Read, class Packed>
struct Share {
  Cursor<N> row;
  Read read;
  Packed first;

  template <class Visit>
  DEVICE void forEachPack(Visit visit) const {
    if (row.count == 0) return;
    Packed pack = first;
    for (i64 column = threadIdx.x * kWidth; column < row.layout.length;) {
      visit(row.at(column), pack);
      column += blockDim.x * kWidth;
      if (column < row.layout.length) pack = read(row.at(column));
    }
  }

  template <class Visit>
  DEVICE void forEachValue(Visit visit) const {
    forEachPack([&](const Cursor<N>& at, const Packed& pack) {
#pragma unroll
      for (int lane = 0; lane < kWidth; ++lane) {
        if (lane < at.count) visit(widen(pack.lanes[lane]));
      }
    });
  }
};

template <int N, class Read>
DEVICE auto shareOfRow(const Layout<N>& layout, Read read) {
  const Cursor<N> row = rowStart(layout, rowNumber());
  return Share<N, Read, decltype(read(row))>{row, read, read(row.at(threadIdx.x * kWidth))};
}
