#pragma once

// The register tiles of a matrix product.

#include "simd/words.h"

namespace mir::cpu {
namespace {

// Six rows of sums, one row of b and one word of a fill the registers. a is read where it lies,
// and six row pointers are as many as x86 can spare.
constexpr int kTileRows = 6;
constexpr int kPanelVectors = MIR_SIMD_REGISTERS / 8;
constexpr int kPanelWidth = kPanelVectors * kLanes;
// Two FMA units with a latency of four need this many independent sums.
constexpr int kSumsToSaturate = 8;
constexpr int kCacheLine = 64;
constexpr int kLineWords = kCacheLine / 4;

// How a tile finds b.
enum class Right : uint8_t {
  Streamed,  // Packed, and the next panel is prefetched.
  Cached,    // With any strides.
  Ragged,    // Likewise, and it ends within the tile's last vector.
};

// Tiles of one size, one below the other. Multiplying them moves the strip on.
struct Strip {
  int64_t row;
  int64_t column;
  int64_t columns;
  int64_t tiles;
  // These take turns, one for every two cache lines of b. Memory serves two streams faster than
  // one.
  const char* prefetch[2] = {};
  int64_t prefetchStep = 0;
};

template <int kRows, int kVectors>
struct Sums {
  MIR_INLINE void forEach(auto visit) {
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) visit(at[i][j], i, j * kLanes);
    }
  }

  Floats at[kRows][kVectors];
};

// `count` is the columns in each vector.
template <bool kIsInteger, int kRows, int kVectors>
MIR_INLINE void finishSums(Sums<kRows, kVectors>& sums, const Finish& finish, int64_t row,
                           int64_t column, int64_t count) {
  if constexpr (kIsInteger) {
    if (const auto* offsets = reinterpret_cast<const float*>(finish.offsets)) {
      sums.forEach([&](Floats& sum, int, int j) {
        sum = reinterpret_cast<Floats>(unsignedBits(sum) -
                                       unsignedBits(loadSome(offsets + column + j, count)));
      });
    }
    if (finish.keepsIntegers) return;
    Sums<1, kVectors> factors;
    factors.forEach([&](Floats& factor, int, int j) {
      factor = splat(finish.scale);
      if (finish.factors != nullptr) factor *= loadSome(finish.factors + column + j, count);
    });
    sums.forEach([&](Floats& sum, int, int j) {
      sum = __builtin_convertvector(bitsOf(sum), Floats) * factors.at[0][j / kLanes];
    });
  } else if (finish.scale != 1) {
    sums.forEach([&](Floats& sum, int, int) { sum *= finish.scale; });
  }
  for (int which = 0; which < 2 && finish.addends[which] != nullptr; ++which) {
    const int64_t pitch = finish.addendRows[which];
    const float* addend = finish.addends[which] + row * pitch + column;
    sums.forEach([&](Floats& sum, int, int j) {
      sum += loadSome(addend + j, count);
      if (j + kLanes == kVectors * kLanes) addend = opaque(addend + pitch);
    });
  }
  if (finish.relu) sums.forEach([](Floats& sum, int, int) { sum = larger(Floats{}, sum); });
}

template <bool kIsInteger, int kRows, int kVectors>
MIR_INLINE void storeSums(Sums<kRows, kVectors>& sums, const Block& block, int64_t row,
                          int64_t column, int64_t count) {
  const int64_t cRow = block.cRow;
  const auto forEachInC = [&](auto visit) {
    float* c = block.c + row * cRow + column;
    sums.forEach([&](Floats& sum, int, int j) {
      visit(sum, c + j);
      if (j + kLanes == kVectors * kLanes) c = opaque(c + cRow);
    });
  };
  // Earlier sums are added last, by when they have arrived in cache.
  if (block.accumulate) {
    forEachInC([&](Floats& sum, const float* c) {
      if constexpr (kIsInteger) sum = plus<Bits>(sum, loadSome(c, count));
      if constexpr (!kIsInteger) sum += loadSome(c, count);
    });
  }
  if (block.finish != nullptr) finishSums<kIsInteger>(sums, *block.finish, row, column, count);
  forEachInC([&](Floats sum, float* c) { storeSome(c, sum, count); });
}

// A tile that reaches past the last column is stored one vector at a time.
template <bool kIsInteger>
__attribute__((flatten, noinline)) void storeEdge(const Floats* sums, int vectors, int rows,
                                                  const Block& block, const Strip& strip) {
  for (int64_t i = 0; i < rows; ++i) {
    forEachVector(strip.columns, [&](int64_t j, int64_t count) {
      Sums<1, 1> one = {{{sums[i * vectors + j / kLanes]}}};
      storeSums<kIsInteger>(one, block, strip.row + i, strip.column + j, count);
    });
  }
}

// The operands of one tile, which may span several panels, walked along the depth.
template <Words kWords, int kRows, int kVectors, Right kRight>
class Operands {
 public:
  MIR_INLINE Operands(const Block& block, const Strip& strip)
      : bRow_(kIsPacked ? kPanelWidth : block.bRow),
        bPanel_(block.bPanel),
        lastCount_(strip.columns % kLanes),
        prefetchStep_(strip.prefetchStep),
        index_(-block.depth * kHalves),
        b_(block.b + static_cast<uint64_t>(strip.column) / kPanelWidth * bPanel_),
        prefetch_{strip.prefetch[0], strip.prefetch[1]} {
    const float* end = block.a + strip.row * block.aRow - index_;
    MIR_UNROLL for (int i = 0; i < kRows; ++i, end += block.aRow) ends_[i] = end = opaque(end);
  }

  MIR_INLINE bool hasWords(int64_t count) const { return index_ <= -count * kHalves; }

  // Calls `visit(sum, a, b)` for each sum and each of the next `kSteps` words.
  template <int kSteps, int kFirstStep = 0>
  MIR_INLINE void multiply(Sums<kRows, kVectors>& sums, auto visit) {
    MIR_UNROLL for (int k = 0; k < kSteps; ++k) {
      if (kRight == Right::Streamed) prefetchFor(kFirstStep + k);
      MIR_UNROLL for (int half = 0; half < kHalves; ++half) {
        Floats right[kVectors];
        MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
          const float* from = (half == 0 ? b_ : opaque(b_)) + (kIsPacked ? k * bRow_ : 0) +
                              j / kPanelVectors * bPanel_ + j % kPanelVectors * kLanes;
          const bool isPartial = kRight == Right::Ragged && j + 1 == kVectors;
          right[j] = isPartial ? loadFirst(from, lastCount_) : load(from);
          if (kHalves == 2) right[j] = widened(right[j], half);
        }
        MIR_UNROLL for (int i = 0; i < kRows; ++i) {
          const Floats left = loadSplat(ends_[i] + index_ + k * kHalves + half);
          MIR_UNROLL for (int j = 0; j < kVectors; ++j) visit(sums.at[i][j], left, right[j]);
        }
      }
      if (!kIsPacked) b_ = opaque(b_ + bRow_);
    }
    if (kIsPacked) b_ = opaque(b_ + kSteps * bRow_);
    index_ = opaque(index_ + kSteps * kHalves);
  }

  MIR_INLINE void passOnPrefetch(Strip& strip) const {
    MIR_UNROLL for (int i = 0; i < 2; ++i) strip.prefetch[i] = prefetch_[i];
  }

 private:
  static constexpr bool kIsPacked = kWords != Words::Floats || kRight == Right::Streamed;
  static constexpr int kHalves = kWords == Words::WidenedPairs ? 2 : 1;

  MIR_INLINE void prefetchFor(int k) {
    constexpr int kWordsEach = 2 * kLineWords;
    const int count = ((k + 1) * kPanelWidth + kWordsEach - 1) / kWordsEach -
                      (k * kPanelWidth + kWordsEach - 1) / kWordsEach;
    MIR_UNROLL for (int i = 0; i < count; ++i) {
      __builtin_prefetch(prefetch_[0], 0, 2);
      const char* advanced = opaque(prefetch_[0] + prefetchStep_);
      prefetch_[0] = prefetch_[1];
      prefetch_[1] = advanced;
    }
  }

  int64_t bRow_;
  int64_t bPanel_;
  int64_t lastCount_;
  int64_t prefetchStep_;
  // One index serves all the rows of a. It counts up to their ends.
  int64_t index_;
  const float* ends_[kRows];
  const float* b_;
  const char* prefetch_[2];
};

// Without a four-way dot product, bytes are multiplied fastest in 16-bit sums. Those are widened
// and added to totals in memory at the end of each run.
template <int kRows, int kVectors>
MIR_INLINE void sumRuns(Sums<kRows, kVectors>& sums, auto& operands, const Block& block,
                        const Strip& strip) {
  const PanelRuns runs = block.runs[strip.column / kPanelWidth];
  alignas(Floats) uint32_t totals[kRows][kPanelWidth];
  const auto totalAt = [&](int i, int j) { return reinterpret_cast<float*>(&totals[i][j]); };
  sums.forEach([&](Floats&, int i, int j) { store(totalAt(i, j), Floats{}); });
  const auto* a = reinterpret_cast<const uint8_t*>(block.a + strip.row * block.aRow);
  const int64_t pitch = 4 * block.aRow;
  for (const Outlier* at = runs.outliers; at != runs.outliers + runs.outlierCount; ++at) {
    const Outlier outlier = *at;
    MIR_UNROLL for (int i = 0; i < kRows; ++i) totals[i][outlier.column] +=
        a[i * pitch + outlier.k] * outlier.weight;
  }

  const auto add = [](Floats& sum, Floats x, Floats y) { accumulate<Words::ByteRuns>(sum, x, y); };
  const auto endRun = [&] {
    const Floats ones = fromBits(0x10001 - Ints{});
    sums.forEach([&](Floats& sum, int i, int j) {
      store(totalAt(i, j), plus<Bits>(multiplyShorts(sum, ones), load(totalAt(i, j))));
    });
    // Keeps the totals in memory, since the registers are full.
    asm("" : "+m"(totals));
  };
  const auto start = [](Floats& sum, Floats x, Floats y) { sum = multiplyBytes(x, y); };
  while (operands.hasWords(runs.words)) {
    operands.template multiply<1, 0>(sums, start);
    operands.template multiply<1, 1>(sums, add);
    for (int64_t done = 2; done < runs.words; done += 2) operands.template multiply<2>(sums, add);
    endRun();
  }
  while (operands.hasWords(1)) {
    operands.template multiply<1>(sums, start);
    endRun();
  }
  sums.forEach([&](Floats& sum, int i, int j) { sum = load(totalAt(i, j)); });
}

// What the tile will read and write at its end.
template <int kRows, int kVectors>
MIR_INLINE void prefetchResult(const Block& block, const Strip& strip) {
  const auto prefetch = [&](const float* plane, int64_t pitch) {
    const float* row = plane + strip.row * pitch + strip.column;
    MIR_UNROLL for (int i = 0; i < kRows; ++i, row = opaque(row + pitch)) {
      MIR_UNROLL for (int j = 0; j < kVectors * kLanes; j += kLineWords)
          __builtin_prefetch(row + j);
    }
  };
  prefetch(block.c, block.cRow);
  for (int which = 0; block.finish != nullptr && which < 2; ++which) {
    if (block.finish->addendRows[which] != 0)
      prefetch(block.finish->addends[which], block.finish->addendRows[which]);
  }
}

template <Words kWords, int kRows, int kVectors, Right kRight>
MIR_INLINE void multiplyTile(const Block& block, Strip& strip) {
  if (kRight == Right::Streamed) prefetchResult<kRows, kVectors>(block, strip);
  Operands<kWords, kRows, kVectors, kRight> operands(block, strip);
  Sums<kRows, kVectors> sums;
  if constexpr (kWords == Words::ByteRuns) {
    sumRuns(sums, operands, block, strip);
  } else {
    sums.forEach([](Floats& sum, int, int) { sum = Floats{}; });
    const auto add = [](Floats& sum, Floats a, Floats b) { accumulate<kWords>(sum, a, b); };
    constexpr int kUnroll = kRight == Right::Ragged || kWords == Words::WidenedPairs ? 2 : 4;
    while (operands.hasWords(kUnroll)) operands.template multiply<kUnroll>(sums, add);
    while (operands.hasWords(1)) operands.template multiply<1>(sums, add);
  }
  if (kRight == Right::Streamed) operands.passOnPrefetch(strip);

  if (kWords == Words::Floats ? kRight != Right::Ragged : strip.columns == kVectors * kLanes) {
    storeSums<hasIntegerSums(kWords)>(sums, block, strip.row, strip.column, kLanes);
  } else {
    Floats spilled[kRows * kVectors];
    sums.forEach([&](Floats sum, int i, int j) { spilled[i * kVectors + j / kLanes] = sum; });
    storeEdge<hasIntegerSums(kWords)>(spilled, kVectors, kRows, block, strip);
  }
}

template <Words kWords, int kRows, int kVectors, Right kRight>
__attribute__((flatten, noinline)) void multiplyStrip(const Block& __restrict block,
                                                      Strip& __restrict strip) {
  for (; strip.tiles > 0; --strip.tiles) {
    multiplyTile<kWords, kRows, kVectors, kRight>(block, strip);
    strip.row += kRows;
  }
}

}  // namespace
}  // namespace mir::cpu
