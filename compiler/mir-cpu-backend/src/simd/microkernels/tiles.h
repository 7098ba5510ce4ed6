#pragma once

// The register tiles of a matrix product, for any inner loop.

#include "simd/microkernels/sums.h"

namespace mir::cpu {
namespace {

template <class Inner>
constexpr int kPanelWidth = kLanes* Inner::kPanelVectors;
// Of one step of a packed panel.
template <class Inner>
constexpr int64_t kPanelLineBytes = kVectorBytes* Inner::kPanelVectors;
template <class Inner>
constexpr bool kReadsPlainRight = Inner::kPacking == Packing::Optional;

// Two FMA units with a latency of four need this many independent sums.
constexpr int kSumsToSaturate = 8;
constexpr int kCacheLine = 64;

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
  const std::byte* prefetch[2] = {};
  int64_t prefetchStep = 0;
};

// A tile that reaches past the last column is stored one vector at a time.
template <ElementType kSums>
__attribute__((flatten, noinline)) void storeEdge(const Words* sums, int vectors, int rows,
                                                  const Block& block, const Strip& strip) {
  for (int64_t i = 0; i < rows; ++i) {
    forEachVector(strip.columns, [&](int64_t j, int64_t count) {
      Sums<1, 1> one = {{{sums[i * vectors + j / kLanes]}}};
      storeSums<kSums>(one, block, strip.row + i, strip.column + j, count);
    });
  }
}

// The operands of one tile, which may span several panels, walked along the depth.
template <class Inner, int kRows, int kVectors, Right kRight>
class Operands {
 public:
  MIR_INLINE Operands(const Block& block, const Strip& strip)
      : bPitch_(kIsPacked ? kPanelLineBytes<Inner> : block.bPitch),
        panelPitch_(block.panelPitch),
        lastCount_(strip.columns % kLanes),
        prefetchStep_(strip.prefetchStep),
        offset_(-block.steps * kLeftStepBytes),
        b_(block.b + static_cast<uint64_t>(strip.column) / kPanelWidth<Inner> * panelPitch_),
        prefetch_{strip.prefetch[0], strip.prefetch[1]} {
    if (Inner::kSums == ElementType::I32 && block.rowStarts != nullptr) {
      constexpr int64_t kElementBytes = kWordBytes / Inner::kDepthStep;
      MIR_UNROLL for (int i = 0; i < kRows; ++i) {
        rowEnds_[i] = opaque(block.a - offset_ + block.rowStarts[strip.row + i] * kElementBytes);
      }
      return;
    }
    const std::byte* end = block.a + strip.row * block.aPitch - offset_;
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      rowEnds_[i] = opaque(end);
      end = rowEnds_[i] + block.aPitch;
    }
  }

  MIR_INLINE bool hasSteps(int64_t count) const { return offset_ <= -count * kLeftStepBytes; }

  // Sets each sum to `update(sum, a, b)`, for each word of a in the next `kSteps` steps.
  template <int kSteps, int kFirstStep = 0>
  MIR_INLINE void multiply(Sums<kRows, kVectors>& sums, auto update) {
    MIR_UNROLL for (int step = 0; step < kSteps; ++step) {
      if (kRight == Right::Streamed) prefetchFor(kFirstStep + step);
      MIR_UNROLL for (int part = 0; part < Inner::kLeftWords; ++part) {
        Words right[kVectors];
        MIR_UNROLL for (int j = 0; j < kVectors; ++j) right[j] = loadRight(step, part, j);
        MIR_UNROLL for (int i = 0; i < kRows; ++i) {
          const Words left = loadLeft(step, part, i);
          MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
            sums.at[i][j] = update(sums.at[i][j], left, right[j]);
          }
        }
      }
      if (!kIsPacked) b_ = opaque(b_ + bPitch_);
    }
    if (kIsPacked) b_ = opaque(b_ + kSteps * bPitch_);
    offset_ = opaque(offset_ + kSteps * kLeftStepBytes);
  }

  MIR_INLINE void passOnPrefetch(Strip& strip) const {
    MIR_UNROLL for (int i = 0; i < 2; ++i) strip.prefetch[i] = prefetch_[i];
  }

 private:
  static constexpr bool kIsPacked = !kReadsPlainRight<Inner> || kRight == Right::Streamed;
  static constexpr int64_t kLeftStepBytes = Inner::kLeftWords * kWordBytes;

  MIR_INLINE Words loadLeft(int step, int part, int row) const {
    return loadSplat(rowEnds_[row] + offset_ + step * kLeftStepBytes + part * kWordBytes);
  }

  MIR_INLINE Words loadRight(int step, int part, int vector) const {
    // Each part loads its words again, since there is no register to keep them in.
    const std::byte* from = part == 0 ? b_ : opaque(b_);
    if (kIsPacked) from += step * bPitch_;
    from += vector / Inner::kPanelVectors * panelPitch_;
    from += vector % Inner::kPanelVectors * kVectorBytes;
    const bool isPartial = kRight == Right::Ragged && vector + 1 == kVectors;
    return Inner::partOf(isPartial ? loadFirst(from, lastCount_) : load(from), part);
  }

  // The prefetches that are due once this many steps have been read.
  static constexpr int prefetchesFor(int steps) {
    constexpr int kBytesEach = 2 * kCacheLine;
    return (steps * kPanelLineBytes<Inner> + kBytesEach - 1) / kBytesEach;
  }

  MIR_INLINE void prefetchFor(int step) {
    const int count = prefetchesFor(step + 1) - prefetchesFor(step);
    MIR_UNROLL for (int i = 0; i < count; ++i) {
      __builtin_prefetch(prefetch_[0], 0, 2);
      const std::byte* advanced = opaque(prefetch_[0] + prefetchStep_);
      prefetch_[0] = prefetch_[1];
      prefetch_[1] = advanced;
    }
  }

  int64_t bPitch_;
  int64_t panelPitch_;
  int64_t lastCount_;
  int64_t prefetchStep_;
  // One offset serves all the rows of a. It counts up to their ends.
  int64_t offset_;
  const std::byte* rowEnds_[kRows];
  const std::byte* b_;
  const std::byte* prefetch_[2];
};

template <class Inner>
constexpr auto kMultiplyAdd =
    [](Words sum, Words a, Words b) { return Inner::multiplyAdd(sum, a, b); };

// For Packing::ByteRuns. The 16-bit sums are widened and added to totals at the end of each run.
template <class Inner, int kRows, int kVectors>
MIR_INLINE void sumRuns(Sums<kRows, kVectors>& totals, auto& operands, int64_t runSteps) {
  Sums<kRows, kVectors> inMemory;
  inMemory.forEach([](Words& total, int, int) { total = Words{}; });
  Sums<kRows, kVectors> sums;
  const auto startRun = [&] {
    operands.template multiply<1, 0>(sums,
                                     [](Words, Words a, Words b) { return multiplyBytes(a, b); });
    operands.template multiply<1, 1>(sums, kMultiplyAdd<Inner>);
  };
  const auto endRun = [&] {
    inMemory.forEach([&](Words& total, int i, int j) {
      total = plus<Bits>(widenPairs(sums.at[i][j / kLanes]), total);
    });
    // Keeps the totals in memory, if the registers are full.
    if (2 * kRows * kVectors + kVectors + 3 > MIR_SIMD_REGISTERS) asm("" : "+m"(inMemory));
  };
  while (runSteps == 2 && operands.hasSteps(2)) {
    startRun();
    endRun();
  }
  while (runSteps > 2 && operands.hasSteps(runSteps)) {
    startRun();
    for (int64_t done = 2; done < runSteps; done += 2)
      operands.template multiply<2>(sums, kMultiplyAdd<Inner>);
    endRun();
  }
  totals = inMemory;
  while (operands.hasSteps(1)) {
    operands.template multiply<1>(totals, [](Words total, Words a, Words b) {
      return Inner::multiplyAddWidely(total, a, b);
    });
  }
}

// What the tile will read and write at its end.
template <int kRows, int kVectors>
MIR_INLINE void prefetchResult(const Block& block, const Strip& strip) {
  const auto prefetch = [&](const void* plane, int64_t pitch) {
    const auto* row = static_cast<const std::byte*>(plane);
    row += strip.row * pitch + strip.column * kSumBytes;
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      MIR_UNROLL for (int j = 0; j < kVectors * kVectorBytes; j += kCacheLine) {
        __builtin_prefetch(row + j);
      }
      row = opaque(row + pitch);
    }
  };
  prefetch(block.c, block.cPitch);
  if (block.finish == nullptr) return;
  for (int which = 0; which < 2; ++which) {
    const int64_t pitch = block.finish->addendRows[which] * kWordBytes;
    if (pitch != 0) prefetch(block.finish->addends[which], pitch);
  }
}

template <class Inner, int kRows, int kVectors, Right kRight>
MIR_INLINE void multiplyTile(const Block& block, Strip& strip) {
  if (kRight == Right::Streamed) prefetchResult<kRows, kVectors>(block, strip);
  Operands<Inner, kRows, kVectors, kRight> operands(block, strip);
  Sums<kRows, kVectors> sums;
  if constexpr (Inner::kPacking == Packing::ByteRuns) {
    sumRuns<Inner>(sums, operands, block.runSteps);
  } else {
    sums.forEach([](Words& sum, int, int) { sum = Words{}; });
    constexpr int kUnroll = kRight == Right::Ragged ? 2 : Inner::kUnroll;
    while (operands.hasSteps(kUnroll))
      operands.template multiply<kUnroll>(sums, kMultiplyAdd<Inner>);
    while (operands.hasSteps(1)) operands.template multiply<1>(sums, kMultiplyAdd<Inner>);
  }
  if (kRight == Right::Streamed) operands.passOnPrefetch(strip);

  const bool isWhole =
      kReadsPlainRight<Inner> ? kRight != Right::Ragged : strip.columns == kVectors * kLanes;
  if (isWhole) {
    storeSums<Inner::kSums>(sums, block, strip.row, strip.column, kLanes);
  } else {
    Words spilled[kRows * kVectors];
    sums.forEach([&](Words sum, int i, int j) { spilled[i * kVectors + j / kLanes] = sum; });
    storeEdge<Inner::kSums>(spilled, kVectors, kRows, block, strip);
  }
}

template <class Inner, int kRows, int kVectors, Right kRight>
__attribute__((flatten, noinline)) void multiplyStrip(const Block& __restrict block,
                                                      Strip& __restrict strip) {
  for (; strip.tiles > 0; --strip.tiles) {
    multiplyTile<Inner, kRows, kVectors, kRight>(block, strip);
    strip.row += kRows;
  }
}

}  // namespace
}  // namespace mir::cpu
