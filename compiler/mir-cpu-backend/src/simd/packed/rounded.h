#pragma once

// Packed weights against an input that is rounded to bytes.
//
// The weights are the unsigned side of each dot product. A run of 4-bit ones fits in 16-bit sums,
// so 8-bit ones go as two halves: the lower nibbles, and then the upper.

#include "simd/packed/fields.h"

namespace mir::cpu {
namespace {

constexpr int kRunSteps = RoundedRun::kLongest / kPackedStep;
template <int kBits>
constexpr int kHalves = kBits == 8 ? 2 : 1;

void roundRow(RoundedRun* to, const float* row, int64_t runs, int64_t runLength) {
  constexpr int kVectors = RoundedRun::kLongest / kLanes;
  constexpr int kInfinity = 0x7F800000;
  // Beyond it, a scale would come near the subnormals.
  constexpr float kLargestFactor = 0x1p100F;
  const auto largerBits = [](Floats a, Floats b) { return bitsOf(a) > bitsOf(b) ? a : b; };
  for (int64_t run = 0; run < runs; ++run, to += kRoundedTileRows, row += runLength) {
    Floats x[kVectors] = {};
    Floats ranges = {};
    MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
      if (i * kLanes < runLength)
        x[i] = loadSome(row + i * kLanes, lesser(kLanes, runLength - i * kLanes));
      ranges = largerBits(ranges, magnitude(x[i]));
    }
    const float range = foldLanes(ranges, largerBits);
    if (__builtin_bit_cast(int, range) >= kInfinity) {
      *to = {.scale = __builtin_nanf("")};
      continue;
    }
    const float factor = range > INT8_MAX / kLargestFactor ? INT8_MAX / range : kLargestFactor;
    Ints total = {};
    MIR_UNROLL for (int first = 0; first < kVectors; first += kBundle) {
      constexpr int kTaken = kVectors < kBundle ? kVectors : kBundle;
      Ints steps[kBundle] = {};
      MIR_UNROLL for (int i = 0; i < kTaken; ++i) {
        steps[i] = nearestInts(x[first + i] * factor);
        total += steps[i];
      }
      const Bytes bytes = narrowed(steps, kSignBit + SignedShorts{}) ^ kSignBit;
      __builtin_memcpy(to->values + first * kLanes, &bytes, kTaken * kLanes);
    }
    to->scale = 1 / factor;
    to->sum = sumOfLanes(floatsOf(total));
  }
}

template <int kBits>
MIR_INLINE Words nibblesOf(const uint8_t* step, int vector, int half) {
  constexpr uint32_t kMask = kBits == 2 ? 0x03030303 : 0x0F0F0F0F;
  return asWords(fieldOf<kBits>(step, vector) >> (4 * half) & kMask);
}

// What the nibbles of one half of a block stand for.
struct NibbleGrid {
  Floats scale;
  Floats zero;
};

// Each half takes its part of the zero point, so that a weight of 0 is 0 in both.
template <int kBits>
MIR_INLINE NibbleGrid gridOf(const PackedPanel& panel, int64_t block, int vector, int half) {
  const NibbleGrid whole = {scalesOf(panel, block, vector), zerosOf(panel, block, vector)};
  if (kHalves<kBits> == 1) return whole;
  const Floats upper = roundToEven((whole.zero - 7.5F) / 16);
  if (half == 0) return {whole.scale, whole.zero - 16 * upper};
  return {16 * whole.scale, upper};
}

template <class Inner>
MIR_INLINE Floats sumsAsFloats(Words sums) {
  if constexpr (Inner::kPacking == Packing::ByteRuns) sums = widenPairs(sums);
  return floatsOf(bitsOf(sums));
}

// The zero point is taken off while the sums are still exact.
MIR_INLINE Floats centred(Floats sums, Floats zero, Floats sumOfInput) {
  return multiplyAdd(-zero, sumOfInput, sums);
}

template <class Inner, int kBits>
__attribute__((flatten)) void multiplyRoundedRow(const RoundedBlock& given, int64_t row) {
  const PackedPanel panel = given.panel;
  const int64_t steps = panel.stepsPerBlock / given.runsPerBlock;
  Floats totals[kPackedVectors] = {};
  MIR_UNROLL for (int half = 0; half < kHalves<kBits>; ++half) {
    const uint8_t* step = panel.numbers;
    const RoundedRun* run = given.runs + row;
    for (int64_t block = 0; block < panel.blocks; ++block) {
      for (int64_t i = 0; i < given.runsPerBlock; ++i, run += kRoundedTileRows) {
        Words sums[kPackedVectors] = {};
        for (int64_t k = 0; k < steps; ++k, step += kPackedStepBytes<kBits>) {
          prefetchSteps<kBits>(step);
          const Words input = loadSplat(run->values + k * kPackedStep);
          MIR_UNROLL for (int v = 0; v < kPackedVectors; ++v) {
            sums[v] = Inner::multiplyAdd(sums[v], nibblesOf<kBits>(step, v, half), input);
          }
        }
        MIR_UNROLL for (int v = 0; v < kPackedVectors; ++v) {
          const NibbleGrid grid = gridOf<kBits>(panel, block, v, half);
          const Floats sum = centred(sumsAsFloats<Inner>(sums[v]), grid.zero, loadSplat(&run->sum));
          totals[v] = multiplyAdd(sum * grid.scale, loadSplat(&run->scale), totals[v]);
        }
      }
    }
  }
  for (int v = 0; v < kPackedVectors; ++v)
    store(given.sums + row * given.sumPitch + v * kLanes, totals[v]);
}

// Runs of weights with a byte for each nibble, which fit the first-level cache.
struct UnpackedRuns {
  static constexpr int kMost = 128 / kLanes;

  struct Run {
    NibbleGrid grids[kPackedVectors];
    Words nibbles[kRunSteps][kPackedVectors];
  };

  int64_t count;
  int64_t steps;
  Run runs[kMost];
};

template <int kBits>
void unpackRuns(UnpackedRuns& to, const RoundedBlock& given, int64_t firstRun, int half) {
  const uint8_t* step = given.panel.numbers + firstRun * to.steps * kPackedStepBytes<kBits>;
  for (int64_t i = 0; i < to.count; ++i) {
    UnpackedRuns::Run& run = to.runs[i];
    const int64_t block = (firstRun + i) / given.runsPerBlock;
    MIR_UNROLL for (int v = 0; v < kPackedVectors; ++v) {
      run.grids[v] = gridOf<kBits>(given.panel, block, v, half);
    }
    for (int64_t k = 0; k < to.steps; ++k, step += kPackedStepBytes<kBits>) {
      prefetchSteps<kBits>(step);
      MIR_UNROLL for (int v = 0; v < kPackedVectors; ++v) {
        run.nibbles[k][v] = nibblesOf<kBits>(step, v, half);
      }
    }
  }
}

// The integer sums fill the registers, so the totals stay in memory, and each pass over the sums
// needs only the few registers that are left.
template <int kRows, int kVectors>
MIR_INLINE void addRun(float* totals, Floats (&sums)[kRows][kVectors], const NibbleGrid* grids,
                       const RoundedRun* input) {
  Floats ofColumns[kVectors];
  MIR_UNROLL for (int j = 0; j < kVectors; ++j) ofColumns[j] = grids[j].zero;
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    const Floats sumOfInput = loadSplat(&input[i].sum);
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] =
        pinned(centred(sums[i][j], ofColumns[j], sumOfInput));
  }
  MIR_UNROLL for (int j = 0; j < kVectors; ++j) ofColumns[j] = grids[j].scale;
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    const Floats scale = loadSplat(&input[i].scale);
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
      float* total = totals + i * kPackedColumns + j * kLanes;
      store(total, multiplyAdd(sums[i][j] * ofColumns[j], scale, load(total)));
    }
  }
}

template <class Inner, int kRows>
__attribute__((noinline, flatten)) void addTile(float* totals, const RoundedRun* input,
                                                const UnpackedRuns& weights, int firstVector) {
  constexpr int kVectors = Inner::kPanelVectors;
  const int64_t steps = weights.steps;
  totals = opaque(totals + firstVector * kLanes);
  for (int64_t r = 0; r < weights.count; ++r, input += kRoundedTileRows) {
    const Words* line = opaque(weights.runs[r].nibbles[0] + firstVector);
    Words sums[kRows][kVectors] = {};
    int64_t k = 0;
    do {
      Words nibbles[kVectors];
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) nibbles[j] = load(line + j);
      MIR_UNROLL for (int i = 0; i < kRows; ++i) {
        const Words values = loadSplat(input[i].values + k * kPackedStep);
        MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = Inner::multiplyAdd(sums[i][j], nibbles[j], values);
        }
      }
      line += kPackedVectors;
    } while (++k < steps);
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] =
          pinned(sumsAsFloats<Inner>(sums[i][j]));
    }
    addRun(totals, sums, opaque(weights.runs[r].grids + firstVector), input);
  }
}

// For the rows of one tile, of which there may be fewer than usual.
template <class Inner>
void addRows(float* sums, int64_t sumPitch, const RoundedRun* input, int64_t rows,
             const UnpackedRuns& weights, bool isFirst) {
  alignas(kVectorBytes) float totals[kRoundedTileRows][kPackedColumns];
  for (int i = 0; i < kRoundedTileRows; ++i) {
    for (int j = 0; j < kPackedColumns; j += kLanes)
      store(&totals[i][j], isFirst ? Floats{} : load(sums + i * sumPitch + j));
  }
  for (int first = 0; first < kPackedVectors; first += Inner::kPanelVectors) {
    if (rows > kRoundedTileRows - 2) {
      addTile<Inner, kRoundedTileRows>(totals[0], input, weights, first);
    } else {
      for (int i = 0; i < rows; i += 2) addTile<Inner, 2>(totals[i], input + i, weights, first);
    }
  }
  for (int i = 0; i < kRoundedTileRows; ++i) {
    for (int j = 0; j < kPackedColumns; j += kLanes)
      store(sums + i * sumPitch + j, load(&totals[i][j]));
  }
}

template <class Inner, int kBits>
void multiplyRoundedTiles(const RoundedBlock& given) {
  const int64_t runs = given.panel.blocks * given.runsPerBlock;
  UnpackedRuns weights;
  weights.steps = given.panel.stepsPerBlock / given.runsPerBlock;
  const int64_t passes = (runs - 1) / UnpackedRuns::kMost + 1;
  for (int64_t pass = 0; pass < passes; ++pass) {
    const int64_t first = runs * pass / passes;
    weights.count = runs * (pass + 1) / passes - first;
    for (int half = 0; half < kHalves<kBits>; ++half) {
      unpackRuns<kBits>(weights, given, first, half);
      for (int64_t row = 0; row < given.rows; row += kRoundedTileRows) {
        addRows<Inner>(given.sums + row * given.sumPitch, given.sumPitch,
                       given.runs + row * runs + first * kRoundedTileRows, given.rows - row,
                       weights, pass == 0 && half == 0);
      }
    }
  }
}

template <class Inner>
void multiplyRounded(const RoundedBlock& given) {
  withBits(given.panel.bits, [&]<int kBits>() {
    if (given.rows > kFewPackedRows) return multiplyRoundedTiles<Inner, kBits>(given);
    for (int64_t row = 0; row < given.rows; ++row) multiplyRoundedRow<Inner, kBits>(given, row);
  });
}

}  // namespace
}  // namespace mir::cpu
