// Attention whose scores never leave the registers. Each warp takes 16 queries through the keys, a
// tile at a time, and rescales its sums whenever the largest score rises. A pack is a lane's pair
// of scores. Given: kZeroNaN, and kDepth and kColumns, the widths of the keys and the values.

constexpr int kWarps = 4;
constexpr int kThreads = kWarps * kTileLanes;
constexpr int kQueries = 16 * kWarps;
constexpr int kKeys = kDepth <= 64 && kColumns <= 64 ? 64 : 32;
constexpr int kDepthSteps = (kDepth + 15) / 16;
constexpr int kColumnSteps = (kColumns + 15) / 16;

enum View { kResultView, kQueryView, kKeyView, kValueView };

struct Arguments {
  // Along the keys, for the first query: the result, q, k, v, then the formula's extras.
  Layout<kViews> layout;
  i64 queryStep[kViews];
  i64 queries;
  i64 keyStep, valueStep;
  f64 scale;
};

using At = Cursor<kViews>;

// The 16 spare bytes of each row put neighbouring rows in different banks.
template <int kExtent>
struct alignas(16) Tile {
  static constexpr int kPadded = (kExtent + 15) / 16 * 16;
  Raw rows[kKeys][kPadded + 8];

  DEVICE void startLoad(const char* first, Index step, Index keysLeft) {
    constexpr int kChunks = kPadded / 8;
#pragma unroll
    for (int i = threadIdx.x; i < kKeys * kChunks; i += kThreads) {
      const int key = i / kChunks;
      const int column = i % kChunks * 8;
      const bool isInside = key < keysLeft && column < kExtent;
      startCopy(&rows[key][column],
                first + (isInside ? key * step + column * Index(sizeof(Raw)) : 0), isInside);
    }
  }
};

// The queries of one warp, and their softmax so far. A lane has a part in an upper and a lower one.
struct Queries {
  At rows[2];
  u32 q[kDepthSteps][4];
  f32 largest[2];
  f32 total[2];  // Of this lane's scores alone.
  f32 weighted[2 * kColumnSteps][4];
};

DEVICE At queryAt(const Arguments& arguments, At batch, Index query) {
  if (query >= arguments.queries) batch.count = 0;
#pragma unroll
  for (int view = 0; view < kViews; ++view)
    batch.offset[view] += (batch.count != 0 ? query : 0) * Index(arguments.queryStep[view]);
  return batch;
}

DEVICE void loadQueries(Queries& own) {
#pragma unroll
  for (int step = 0; step < kDepthSteps; ++step) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = 16 * step + i / 2 * 8;
      const Raw* pair = own.rows[i % 2].address<Raw>(kQueryView) + column + columnOfLane();
      own.q[step][i] = column < kDepth ? *reinterpret_cast<const u32*>(pair) : 0;
    }
  }
}

using Scores = f32[kKeys / 8][4];

DEVICE void multiplyByKeys(Scores& scores, const Queries& own, const Tile<kDepth>& keys) {
  const int lane = laneInTile();
#pragma unroll
  for (int step = 0; step < kDepthSteps; ++step) {
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      u32 k[4];
      loadMatrices<false>(k,
                          &keys.rows[key + lane / 16 * 8 + lane % 8][16 * step + lane / 8 % 2 * 8]);
      multiplyTiles<Raw>(scores[key / 8], own.q[step], k[0], k[1]);
      multiplyTiles<Raw>(scores[key / 8 + 1], own.q[step], k[2], k[3]);
    }
  }
}

DEVICE void applyMask(Scores& scores, const Queries& own, Index firstKey, f32 scale) {
#pragma unroll
  for (int tile = 0; tile < kKeys / 8; ++tile) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      f32* pair = &scores[tile][2 * half];
      const At at = own.rows[half].at(firstKey + 8 * tile + columnOfLane());
      const Pack<Raw> raw = {{narrow<Raw>(pair[0] * scale), narrow<Raw>(pair[1] * scale)}};
      const Pack<Result> masked = applyFormula(raw, at);
      pair[0] = at.has(0) ? widen(masked.lanes[0]) : negativeInfinity();
      pair[1] = at.has(1) ? widen(masked.lanes[1]) : negativeInfinity();
    }
  }
}

template <class Combine>
DEVICE f32 acrossQuery(f32 value, Combine combine) {
  value = combine(value, shuffleXor(value, 1));
  return combine(value, shuffleXor(value, 2));
}

DEVICE void turnIntoWeights(Scores& scores, Queries& own) {
  constexpr f32 kLog2E = 1.44269504088896340736f;
  const auto larger = [](f32 x, f32 y) { return fmax(x, y); };
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    f32 largest = own.largest[half];
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) largest = larger(largest, scores[i / 2][2 * half + i % 2]);
    largest = acrossQuery(largest, larger);
    // While every key has been masked, the weights must be 0, and not NaN.
    const f32 origin = largest == negativeInfinity() ? 0 : largest;
    const f32 kept = quickExp2((own.largest[half] - origin) * kLog2E);
    own.largest[half] = largest;
    own.total[half] *= kept;
#pragma unroll
    for (int i = 0; i < 4 * kColumnSteps; ++i) own.weighted[i / 2][2 * half + i % 2] *= kept;
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) {
      f32& score = scores[i / 2][2 * half + i % 2];
      score = quickExp2((score - origin) * kLog2E);
      own.total[half] += score;
    }
  }
}

DEVICE void addValues(Queries& own, const Scores& weights, const Tile<kColumns>& values) {
  const int lane = laneInTile();
#pragma unroll
  for (int key = 0; key < kKeys; key += 16) {
    u32 p[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const f32* pair = &weights[key / 8 + i / 2][i % 2 * 2];
      p[i] = pairOf(narrow<Raw>(pair[0]), narrow<Raw>(pair[1]));
    }
#pragma unroll
    for (int step = 0; step < kColumnSteps; ++step) {
      u32 v[4];
      loadMatrices<true>(v, &values.rows[key + lane % 16][16 * step + lane / 16 * 8]);
      multiplyTiles<Raw>(own.weighted[2 * step], p, v[0], v[1]);
      multiplyTiles<Raw>(own.weighted[2 * step + 1], p, v[2], v[3]);
    }
  }
}

DEVICE void storeResults(const Queries& own) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    // It is 0 if every key is masked, and NaN if a score is NaN or infinite.
    const f32 total = acrossQuery(own.total[half], [](f32 x, f32 y) { return x + y; });
    if (own.rows[half].count == 0) continue;
    const bool isZero = kZeroNaN && !(total > 0);
    const f32 factor = 1 / total;
    Raw* row = own.rows[half].address<Raw>(kResultView) + columnOfLane();
#pragma unroll
    for (int tile = 0; tile < kColumns / 8; ++tile) {
      const f32* pair = &own.weighted[tile][2 * half];
      *reinterpret_cast<u32*>(row + 8 * tile) =
          isZero ? 0 : pairOf(narrow<Raw>(pair[0] * factor), narrow<Raw>(pair[1] * factor));
    }
  }
}

DEVICE void run(const Arguments& arguments) {
  __shared__ Tile<kDepth> keys[2];
  __shared__ Tile<kColumns> values[2];
  const u32 blocksPerBatch = (arguments.queries + kQueries - 1) / kQueries;
  const At batch = rowStart(arguments.layout, blockIdx.x / blocksPerBatch);
  const Index length = arguments.layout.length;
  const auto startLoads = [&](Index first, int stage) {
    keys[stage].startLoad(batch.address<char>(kKeyView, first * arguments.keyStep),
                          arguments.keyStep, length - first);
    values[stage].startLoad(batch.address<char>(kValueView, first * arguments.valueStep),
                            arguments.valueStep, length - first);
  };
  startLoads(0, 0);

  const Index firstQuery = blockIdx.x % blocksPerBatch * kQueries + threadIdx.x / kTileLanes * 16;
  const Index upper = firstQuery + rowOfLane();
  Queries own = {{queryAt(arguments, batch, upper), queryAt(arguments, batch, upper + 8)},
                 {},
                 {negativeInfinity(), negativeInfinity()},
                 {},
                 {}};
  loadQueries(own);

  int stage = 0;
  for (Index first = 0; first < length; first += kKeys) {
    awaitCopies();
    __syncthreads();
    if (first + kKeys < length) startLoads(first + kKeys, 1 - stage);
    if (firstQuery < arguments.queries) {
      Scores scores = {};
      multiplyByKeys(scores, own, keys[stage]);
      applyMask(scores, own, first, arguments.scale);
      turnIntoWeights(scores, own);
      addValues(own, scores, values[stage]);
    }
    stage = 1 - stage;
  }
  storeResults(own);
}
