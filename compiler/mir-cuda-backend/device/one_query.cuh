// Attention with a block for each query, as in decoding, where matrix products would be mostly
// padding. Given: kZeroNaN.

constexpr int kLanesPerKey = 8;
constexpr int kColumns = 32;  // Of the values, summed at once.

struct Arguments {
  // Along the keys: the result, the scores (scratch), q, k, v, then the formula's extras.
  Layout<kViews> layout;
  i64 depth, columns;
  i64 resultStride, queryStride, keyStride, valueStride;  // Along the last axes, in elements.
  f64 scale;
};

using Real = Value<Raw>;
using At = Cursor<kViews>;

DEVICE void writeScores(const Arguments& arguments, const At& row) {
  const int lane = threadIdx.x % kLanesPerKey;
  for (i64 first = 0; first < row.layout.length; first += blockDim.x / kLanesPerKey) {
    const At key = row.at(first + threadIdx.x / kLanesPerKey);
    Real dot = 0;
    for (i64 i = lane; key.count > 0 && i < arguments.depth; i += kLanesPerKey) {
      dot = fma(widen(key.address<Raw>(2)[i * arguments.queryStride]),
                widen(key.address<Raw>(3)[i * arguments.keyStride]), dot);
    }
    for (int lanes = 1; lanes < kLanesPerKey; lanes *= 2) dot += shuffleXor(dot, lanes);
    if (lane == 0)
      key.store(1, applyFormula({{narrow<Raw>(convert<Raw>(dot * arguments.scale))}}, key));
  }
}

DEVICE void turnIntoWeights(Raw* scores, i64 keys) {
  Real largest = __uint_as_float(0xff800000u);
  for (i64 i = threadIdx.x; i < keys; i += blockDim.x)
    largest = Larger()(largest, widen(scores[i]));
  largest = acrossRow(largest, Larger());
  Real sum = 0;
  for (i64 i = threadIdx.x; i < keys; i += blockDim.x) sum += exp(widen(scores[i]) - largest);
  sum = acrossRow(sum, Plus());
  for (i64 i = threadIdx.x; i < keys; i += blockDim.x) {
    const Real weight = exp(widen(scores[i]) - largest) / sum;
    scores[i] = narrow<Raw>(kZeroNaN && weight != weight ? 0 : weight);
  }
}

DEVICE void sumValues(const Arguments& arguments, const At& row) {
  __shared__ Real parts[kMostThreads];
  for (i64 first = 0; first < arguments.columns; first += kColumns) {
    const i64 column = first + threadIdx.x % kColumns;
    const i64 keys = column < arguments.columns ? row.layout.length : 0;
    Real sum = 0;
    for (i64 i = threadIdx.x / kColumns; i < keys; i += blockDim.x / kColumns) {
      const Raw value = row.address<Raw>(4, i * row.layout.step[4])[column * arguments.valueStride];
      sum = fma(widen(row.address<Raw>(1)[i]), widen(value), sum);
    }
    parts[threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.x < kColumns && column < arguments.columns) {
      for (int i = threadIdx.x + kColumns; i < blockDim.x; i += kColumns) sum += parts[i];
      row.address<Raw>(0)[column * arguments.resultStride] = narrow<Raw>(sum);
    }
    __syncthreads();
  }
}

KERNEL run(BY_VALUE Arguments arguments) {
  const At row = rowStart(arguments.layout, blockIdx.x);
  writeScores(arguments, row);
  __syncthreads();
  turnIntoWeights(row.address<Raw>(1), row.layout.length);
  __syncthreads();
  sumValues(arguments, row);
}
