// Attention for single queries, as in decoding, where matrix products would be mostly padding.
//
// kLanes threads share a key, and each such group keeps a softmax of its own keys. The block merges
// its groups. The keys are also split among blockIdx.y, and the block that ends last merges the
// splits, always in the same order. Given: kZeroNaN, kLanes, and kVector, the elements in 16 bytes.

constexpr int kGroups = kMostThreads / kLanes;
constexpr int kColumns = kLanes * kVector;  // Of the values, for one block.

using Real = Value<Raw>;
using At = Cursor<kViews>;

// A softmax over some of the keys. Its sums are of exp(score - largest).
struct Partial {
  Real largest, total;
  Real weighted[kColumns];
};

struct Arguments {
  // Along the keys: the result, q, k, v, then the formula's extras.
  Layout<kViews> layout;
  i64 depth, columns;
  i64 resultStep, queryStep, keyStep, valueStep;  // Along the last axes.
  i64 keysPerSplit;
  f64 scale;
  Partial* splits;
  u32* arrivals;
};

// What turns a sum relative to `from` into one relative to `to`, which is no smaller.
DEVICE Real rescaling(Real from, Real to) {
  return from == negativeInfinity() ? 0 : exp(from - to);
}

DEVICE int lanesWithin(i64 first, i64 extent) {
  return extent - first < kVector ? int(extent - first) : kVector;
}

DEVICE Real scoreOf(const Arguments& arguments, const At& key) {
  Real dot = 0;
  for (Index i = threadIdx.x % kLanes * kVector; key.count != 0 && i < arguments.depth;
       i += kColumns) {
    const int count = lanesWithin(i, arguments.depth);
    const auto q = loadVector<kVector>(key.address<Raw>(1, i * arguments.queryStep),
                                       arguments.queryStep, count);
    const auto k =
        loadVector<kVector>(key.address<Raw>(2, i * arguments.keyStep), arguments.keyStep, count);
#pragma unroll
    for (int lane = 0; lane < kVector; ++lane)
      dot = fma(widen(q.lanes[lane]), widen(k.lanes[lane]), dot);
  }
#pragma unroll
  for (int lanes = 1; lanes < kLanes; lanes *= 2) dot += shuffleXor(dot, lanes);
  const Raw raw = narrow<Raw>(convert<Raw>(dot * Real(arguments.scale)));
  return widen(applyFormula({{raw}}, key).lanes[0]);
}

DEVICE void attendInGroup(const Arguments& arguments, const At& row, Index firstColumn,
                          Partial& partial) {
  const int firstLane = threadIdx.x % kLanes * kVector;
  const Index column = firstColumn + firstLane;
  const Index start = Index(blockIdx.y) * Index(arguments.keysPerSplit);
  Real largest = negativeInfinity();
  Real total = 0;
  Real weighted[kVector] = {};
  for (Index first = start; first < start + arguments.keysPerSplit; first += kGroups) {
    const At key = row.at(first + threadIdx.x / kLanes);
    const auto values =
        loadVector<kVector>(key.address<Raw>(3, column * arguments.valueStep), arguments.valueStep,
                            key.count == 0 ? 0 : lanesWithin(column, arguments.columns));
    const Real score = scoreOf(arguments, key);
    if (key.count == 0) continue;
    const Real next = Larger()(score, largest);
    const Real kept = rescaling(largest, next);
    const Real weight = rescaling(score, next);
    largest = next;
    total = fma(total, kept, weight);
#pragma unroll
    for (int lane = 0; lane < kVector; ++lane)
      weighted[lane] = fma(weight, widen(values.lanes[lane]), weighted[lane] * kept);
  }
  if (firstLane == 0) {
    partial.largest = largest;
    partial.total = total;
  }
#pragma unroll
  for (int lane = 0; lane < kVector; ++lane) partial.weighted[firstLane + lane] = weighted[lane];
}

// One column of several Partials as one.
struct Merged {
  Real largest, total, weighted;
};

template <class Part>
DEVICE Merged merge(const Part* parts, int count, int column) {
  Merged merged = {negativeInfinity(), 0, 0};
#pragma unroll 8
  for (int i = 0; i < count; ++i) merged.largest = Larger()(Real(parts[i].largest), merged.largest);
#pragma unroll 8
  for (int i = 0; i < count; ++i) {
    const Real share = rescaling(parts[i].largest, merged.largest);
    merged.total = fma(Real(parts[i].total), share, merged.total);
    merged.weighted = fma(Real(parts[i].weighted[column]), share, merged.weighted);
  }
  return merged;
}

// True in the last of the blocks that share `arrivals`, which then sees what they all wrote.
DEVICE bool arrivesLast(u32* arrivals) {
  __shared__ bool isLast;
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) isLast = atomicInc(arrivals, gridDim.y - 1) == gridDim.y - 1;
  __syncthreads();
  __threadfence();
  return isLast;
}

DEVICE void run(const Arguments& arguments) {
  __shared__ Partial groups[kGroups];
  const u32 blocksPerRow = (arguments.columns + kColumns - 1) / kColumns;
  const At row = rowStart(arguments.layout, blockIdx.x / blocksPerRow);
  const Index firstColumn = blockIdx.x % blocksPerRow * kColumns;
  attendInGroup(arguments, row, firstColumn, groups[threadIdx.x / kLanes]);
  __syncthreads();

  const int column = threadIdx.x;
  const bool hasColumn = column < kColumns && firstColumn + column < arguments.columns;
  Merged merged = {};
  if (hasColumn) merged = merge(groups, kGroups, column);
  if (gridDim.y > 1) {
    volatile Partial* splits = arguments.splits + blockIdx.x * gridDim.y;
    if (hasColumn) splits[blockIdx.y].weighted[column] = merged.weighted;
    if (column == 0) {
      splits[blockIdx.y].largest = merged.largest;
      splits[blockIdx.y].total = merged.total;
    }
    if (!arrivesLast(arguments.arrivals + blockIdx.x)) return;
    if (hasColumn) merged = merge(splits, gridDim.y, column);
  }
  if (!hasColumn) return;
  // The total is 0 if every key is masked, and NaN if a score is NaN or infinite.
  const Real result = kZeroNaN && !(merged.total > 0) ? 0 : merged.weighted / merged.total;
  *row.address<Raw>(0, (firstColumn + column) * arguments.resultStep) = narrow<Raw>(result);
}
