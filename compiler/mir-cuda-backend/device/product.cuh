// A tiled matrix product with any strides and batch axes, for what cuBLAS can't do.
// Given: A, B, Result, and Sum, which for integers is unsigned so that it wraps.

constexpr int kTile = 64;
constexpr int kDepth = 16;
constexpr int kSide = 16;  // A block has kSide by kSide threads.
constexpr int kEach = kTile / kSide;

struct Strides {
  i64 outer, inner;
};

struct Arguments {
  Layout<3> batches;  // The result, a, b.
  i64 rows, columns, depth;
  Strides result, a, b;  // In elements. The inner axis of both a and b is the depth.
  f64 scale;
};

template <class T>
DEVICE void loadTile(Sum (&tile)[kDepth][kTile + 1], const T* matrix, Strides strides, i64 first,
                     i64 extent, i64 start, i64 depth) {
  const bool depthIsContiguous = strides.inner == 1;
  for (int i = threadIdx.y * kSide + threadIdx.x; i < kTile * kDepth; i += kSide * kSide) {
    const int k = depthIsContiguous ? i % kDepth : i / kTile;
    const int j = depthIsContiguous ? i / kDepth : i % kTile;
    const bool isInside = first + j < extent && start + k < depth;
    tile[k][j] = isInside
                     ? Sum(widen(matrix[(first + j) * strides.outer + (start + k) * strides.inner]))
                     : 0;
  }
}

template <class T>
DEVICE T multiplyAdd(T x, T y, T sum) {
  if constexpr (kIsReal<T>) {
    return fma(x, y, sum);
  } else {
    return x * y + sum;
  }
}

DEVICE void run(const Arguments& arguments) {
  __shared__ Sum tileA[kDepth][kTile + 1];
  __shared__ Sum tileB[kDepth][kTile + 1];
  const i64 across = (arguments.columns + kTile - 1) / kTile;
  const i64 down = (arguments.rows + kTile - 1) / kTile;
  const i64 left = blockIdx.x % across * kTile;
  const i64 top = blockIdx.x / across % down * kTile;
  const auto batch = elementAt(arguments.batches, blockIdx.x / across / down);
  const bool hasWork = top + threadIdx.y < arguments.rows && left + threadIdx.x < arguments.columns;

  Sum sums[kEach][kEach] = {};
  for (i64 start = 0; start < arguments.depth; start += kDepth) {
    loadTile(tileA, batch.address<A>(1), arguments.a, top, arguments.rows, start, arguments.depth);
    loadTile(tileB, batch.address<B>(2), arguments.b, left, arguments.columns, start,
             arguments.depth);
    __syncthreads();
#pragma unroll 4
    for (int k = 0; hasWork && k < kDepth; ++k) {
#pragma unroll
      for (int i = 0; i < kEach; ++i) {
#pragma unroll
        for (int j = 0; j < kEach; ++j) {
          sums[i][j] = multiplyAdd(tileA[k][threadIdx.y + i * kSide],
                                   tileB[k][threadIdx.x + j * kSide], sums[i][j]);
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < kEach; ++i) {
#pragma unroll
    for (int j = 0; j < kEach; ++j) {
      const i64 row = top + threadIdx.y + i * kSide, column = left + threadIdx.x + j * kSide;
      if (row >= arguments.rows || column >= arguments.columns) continue;
      batch.address<Result>(0)[row * arguments.result.outer + column * arguments.result.inner] =
          narrow<Result>(kIsReal<Sum> ? convert<Result>(sums[i][j] * arguments.scale)
                                      : Value<Result>(sums[i][j]));
    }
  }
}
