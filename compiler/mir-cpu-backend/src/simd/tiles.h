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

// Tiles of equal height, one below the other. Multiplying them moves `row` and `prefetch` on.
struct Strip {
  int64_t row;
  int64_t tiles;
  int64_t column;
  int64_t columns;
  const char* prefetch;
  int64_t prefetchStep;  // Taken once for every two cache lines of b.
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
      if constexpr (kIsInteger) addInOrder<Bits>(sum, loadSome(c, count));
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

// The operands of one tile, which may span several panels, walked along the depth. If the tile is
// ragged, b ends within its last vector.
template <Words kWords, int kRows, int kVectors, bool kRagged>
class Operands {
 public:
  MIR_INLINE Operands(const Block& block, const Strip& strip)
      : aRow_(block.aRow),
        bRow_(kWords == Words::Floats ? block.bRow : kPanelWidth),
        bPanel_(block.bPanel),
        lastCount_(strip.columns % kLanes),
        prefetchStep_(strip.prefetchStep),
        upper_(block.a + strip.row * aRow_),
        lower_(kRows > 3 ? upper_ + 3 * aRow_ : upper_),
        b_(block.b + strip.column / kPanelWidth * bPanel_),
        prefetch_(strip.prefetch) {}

  // Calls `visit(sum, a, b)` for each sum and each of the next `kSteps` words.
  template <int kSteps, int kFirstStep = 0>
  MIR_INLINE void multiply(Sums<kRows, kVectors>& sums, auto visit) {
    constexpr int kHalves = kWords == Words::WidenedPairs ? 2 : 1;
    MIR_UNROLL for (int k = 0; k < kSteps; ++k, b_ = opaque(b_ + bRow_)) {
      if (!kRagged) prefetchFor(kFirstStep + k);
      MIR_UNROLL for (int half = 0; half < kHalves; ++half) {
        Floats right[kVectors];
        MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
          const float* from = (half == 0 ? b_ : opaque(b_)) + j / kPanelVectors * bPanel_ +
                              j % kPanelVectors * kLanes;
          right[j] = kRagged && j + 1 == kVectors ? loadFirst(from, lastCount_) : load(from);
          if (kHalves == 2) right[j] = widened(right[j], half);
        }
        // Two pointers and one stride reach all six rows.
        MIR_UNROLL for (int i = 0; i < kRows; ++i) {
          const Floats left =
              loadSplat((i < 3 ? upper_ : lower_) + i % 3 * aRow_ + k * kHalves + half);
          MIR_UNROLL for (int j = 0; j < kVectors; ++j) visit(sums.at[i][j], left, right[j]);
        }
      }
    }
    upper_ = opaque(upper_ + kSteps * kHalves);
    if (kRows > 3) lower_ = opaque(lower_ + kSteps * kHalves);
  }

  MIR_INLINE const char* prefetched() const { return prefetch_; }

 private:
  MIR_INLINE void prefetchFor(int k) {
    constexpr int kWordsEach = 2 * kLineWords;
    const int count = ((k + 1) * kPanelWidth + kWordsEach - 1) / kWordsEach -
                      (k * kPanelWidth + kWordsEach - 1) / kWordsEach;
    MIR_UNROLL for (int i = 0; i < count; ++i) {
      __builtin_prefetch(prefetch_, 0, 2);
      prefetch_ = opaque(prefetch_ + prefetchStep_);
    }
  }

  int64_t aRow_;
  int64_t bRow_;
  int64_t bPanel_;
  int64_t lastCount_;
  int64_t prefetchStep_;
  const float* upper_;
  const float* lower_;
  const float* b_;
  const char* prefetch_;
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
      sum = multiplyShorts(sum, ones);
      addInOrder<Bits>(sum, load(totalAt(i, j)));
      store(totalAt(i, j), sum);
    });
    // Keeps the totals in memory, since the registers are full.
    asm("" : "+m"(totals));
  };
  const auto start = [](Floats& sum, Floats x, Floats y) { sum = multiplyBytes(x, y); };
  int64_t remaining = block.depth;
  for (; remaining >= runs.words; remaining -= runs.words) {
    operands.template multiply<1, 0>(sums, start);
    operands.template multiply<1, 1>(sums, add);
    for (int64_t done = 2; done < runs.words; done += 2) operands.template multiply<2>(sums, add);
    endRun();
  }
  for (; remaining > 0; --remaining) {
    operands.template multiply<1>(sums, start);
    endRun();
  }
  sums.forEach([&](Floats& sum, int i, int j) { sum = load(totalAt(i, j)); });
}

template <int kRows, int kVectors>
MIR_INLINE void prefetchTile(const float* first, int64_t pitch) {
  MIR_UNROLL for (int i = 0; i < kRows; ++i, first = opaque(first + pitch)) {
    MIR_UNROLL for (int j = 0; j < kVectors * kLanes; j += kLineWords)
        __builtin_prefetch(first + j);
  }
}

template <Words kWords, int kRows, int kVectors, bool kRagged>
__attribute__((flatten, noinline)) void multiplyStrip(const Block& block, Strip& strip) {
  for (int64_t tile = 0; tile < strip.tiles; ++tile, strip.row += kRows) {
    prefetchTile<kRows, kVectors>(block.c + strip.row * block.cRow + strip.column, block.cRow);
    for (int which = 0; block.ahead != nullptr && block.finish != nullptr && which < 2; ++which) {
      const int64_t pitch = block.finish->addendRows[which];
      if (pitch != 0)
        prefetchTile<kRows, kVectors>(
            block.finish->addends[which] + strip.row * pitch + strip.column, pitch);
    }

    Operands<kWords, kRows, kVectors, kRagged> operands(block, strip);
    Sums<kRows, kVectors> sums;
    if constexpr (kWords == Words::ByteRuns) {
      sumRuns(sums, operands, block, strip);
    } else {
      sums.forEach([](Floats& sum, int, int) { sum = Floats{}; });
      const auto add = [](Floats& sum, Floats a, Floats b) { accumulate<kWords>(sum, a, b); };
      constexpr int kUnroll = kRagged || kWords == Words::WidenedPairs ? 2 : 4;
      int64_t remaining = block.depth;
      for (; remaining >= kUnroll; remaining -= kUnroll)
        operands.template multiply<kUnroll>(sums, add);
      for (; remaining > 0; --remaining) operands.template multiply<1>(sums, add);
    }
    strip.prefetch = operands.prefetched();

    if (!kRagged && (kWords == Words::Floats || strip.columns == kVectors * kLanes)) {
      storeSums<hasIntegerSums(kWords)>(sums, block, strip.row, strip.column, kLanes);
    } else {
      Floats spilled[kRows * kVectors];
      sums.forEach([&](Floats sum, int i, int j) { spilled[i * kVectors + j / kLanes] = sum; });
      storeEdge<hasIntegerSums(kWords)>(spilled, kVectors, kRows, block, strip);
    }
  }
}

}  // namespace
}  // namespace mir::cpu
