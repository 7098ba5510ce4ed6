#pragma once

// Register tiles for convolutions whose groups are one channel, or very few.

#include "simd/windows/direct.h"

namespace mir::cpu {
namespace {

// One member of each group of channels, in all the group's lanes.
template <int kGroup>
MIR_INLINE Floats spreadMember(Floats x, int member) {
  Floats spread = {};
  MIR_UNROLL for (int lane = 0; lane < kLanes; ++lane) spread[lane] =
      x[lane / kGroup * kGroup + member];
  return spread;
}

template <int kGroup, int kRows, int kVectors>
MIR_INLINE void depthwiseTile(const Block& block, const DepthwiseRun& run, int64_t row,
                              int64_t column, int64_t count) {
  const float* starts[kRows];
  MIR_UNROLL for (int i = 0; i < kRows; ++i) starts[i] =
      opaque(run.x + (row + i) * run.positionStride + column);
  const float* weights = run.weights + column * run.depth;
  Sums<kRows, kVectors> sums;
  sums.forEach([](Floats& sum, int, int) { sum = Floats{}; });
  for (const DepthwiseTap* tap = run.taps; tap != run.taps + run.tapCount; ++tap) {
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
      const float* filter = weights + tap->weights + j * kLanes * run.depth;
      Floats factors[kGroup];
      MIR_UNROLL for (int member = 0; member < kGroup; ++member) factors[member] =
          load(filter + member * kLanes);
      MIR_UNROLL for (int i = 0; i < kRows; ++i) {
        const Floats x = loadSome(starts[i] + tap->input + j * kLanes, count);
        MIR_UNROLL for (int member = 0; member < kGroup; ++member) {
          sums.at[i][j] = F32ByF32::multiplyAdd(sums.at[i][j], factors[member],
                                                spreadMember<kGroup>(x, member));
        }
      }
    }
  }
  storeSums<ElementType::F32>(sums, block, row, column, count);
}

template <int kGroup, int kRows>
__attribute__((flatten, noinline)) void depthwiseRows(const Block& __restrict block,
                                                      const DepthwiseRun& __restrict run,
                                                      int64_t row) {
  // Few positions need more channels to keep the multipliers busy.
  constexpr int kVectors = kGroup > 2 ? 1 : (kRows <= 2 ? 4 : 2);
  int64_t column = 0;
  for (; column + kVectors * kLanes <= block.columns; column += kVectors * kLanes)
    depthwiseTile<kGroup, kRows, kVectors>(block, run, row, column, kLanes);
  forEachVector(block.columns - column, [&](int64_t index, int64_t count) {
    depthwiseTile<kGroup, kRows, 1>(block, run, row, column + index, count);
  });
}

void convolveDepthwiseFloats(const Block& block, const DepthwiseRun& run) {
  forEachTile(0, block.rows, [&]<int kRows>(int64_t row) {
    if (run.groupSize == 1) return depthwiseRows<1, kRows>(block, run, row);
    if (run.groupSize == 2) return depthwiseRows<2, kRows>(block, run, row);
    depthwiseRows<4, kRows>(block, run, row);
  });
}

// Each pixel is loaded once, and meets all the windows of the tile that it lies in.
template <int kTaps, int kStride, int kRows>
__attribute__((flatten, noinline)) void slideTile(const Block& __restrict block,
                                                  const SlidingLines& __restrict run, int64_t row) {
  constexpr int kPixels = (kRows - 1) * kStride + kTaps;
  const auto pixelsBelow = [&](int64_t limit) {
    const int64_t count = lesser(limit - row * kStride, kPixels);
    return count > 0 ? (1U << count) - 1 : 0;
  };
  const uint32_t inside = pixelsBelow(run.endInside) & ~pixelsBelow(run.firstInside);
  const int64_t pixelBytes = run.pixelStride * kWordBytes;
  // As numbers, because the padding has no address.
  const auto start =
      reinterpret_cast<intptr_t>(run.x) + (run.start * kWordBytes + row * kStride * pixelBytes);
  forEachVector(block.columns, [&](int64_t channel, int64_t count) {
    Sums<kRows, 1> sums;
    sums.forEach([](Floats& sum, int, int) { sum = Floats{}; });
    for (const DepthwiseTap* line = run.lines; line != run.lines + run.lineCount; ++line) {
      Floats weights[kTaps];
      const float* filter = run.weights + line->weights + channel * run.depth;
      MIR_UNROLL for (int tap = 0; tap < kTaps; ++tap) weights[tap] = load(filter + tap * kLanes);
      intptr_t pixel = start + (line->input + channel) * kWordBytes;
      const uint32_t mask = opaque(inside);
      _Pragma("GCC unroll 32") for (int p = 0; p < kPixels;
                                    ++p, pixel = opaque(pixel + pixelBytes)) {
        if (__builtin_expect((mask >> p & 1) == 0, 0)) continue;
        const Floats x = loadSome(reinterpret_cast<const void*>(pixel), count);
        MIR_UNROLL for (int i = 0; i < kRows; ++i) {
          const int tap = p - i * kStride;
          if (tap >= 0 && tap < kTaps)
            sums.at[i][0] = F32ByF32::multiplyAdd(sums.at[i][0], weights[tap], x);
        }
      }
    }
    storeSums<ElementType::F32>(sums, block, row, channel, count);
    // The lines that no earlier row has read, a little further on.
    MIR_UNROLL for (int back = 1; back <= kStride; ++back) {
      if (run.lineCount < back) continue;
      const intptr_t ahead =
          start + run.lines[run.lineCount - back].input * kWordBytes + run.aheadBytes;
      MIR_UNROLL for (int i = 0; i < kRows * kStride * kVectorBytes; i += kCacheLine)
          __builtin_prefetch(
              reinterpret_cast<const void*>(ahead + channel * kWordBytes * kRows * kStride + i), 0,
              2);
    }
  });
}

template <int kTaps, int kStride>
void slideLines(const Block& block, const SlidingLines& run) {
  int64_t row = 0;
  const auto takeTiles = [&]<int kRows>(int64_t left) {
    for (; block.rows - row >= kRows + left; row += kRows)
      slideTile<kTaps, kStride, kRows>(block, run, row);
  };
  // Tiles of 8 and of 7 cover most widths exactly.
  const int64_t sevens = (8 - block.rows % 8) % 8;
  const int64_t leftForSevens = 7 * sevens <= block.rows ? 7 * sevens : 0;
  // Twice the sums hide the latency of each one's chain of taps.
  constexpr bool kDoubles = MIR_SIMD_REGISTERS >= 32 && kStride == 1;
  if constexpr (kDoubles) takeTiles.template operator()<16>(leftForSevens);
  takeTiles.template operator()<8>(leftForSevens);
  if constexpr (kDoubles) takeTiles.template operator()<14>(0);
  takeTiles.template operator()<7>(0);
  takeTiles.template operator()<4>(0);
  takeTiles.template operator()<2>(0);
  takeTiles.template operator()<1>(0);
}

SlideFunction slideFunction(int64_t taps, int64_t stride) {
  if (stride > 2) return nullptr;
  if (taps == 3) return stride == 1 ? slideLines<3, 1> : slideLines<3, 2>;
  if (taps == 5) return stride == 1 ? slideLines<5, 1> : slideLines<5, 2>;
  if (taps == 7) return stride == 1 ? slideLines<7, 1> : slideLines<7, 2>;
  return nullptr;
}

}  // namespace
}  // namespace mir::cpu
