#pragma once

// Register tiles for convolutions that read their windows where they lie.

#include "simd/microkernels/dots.h"

namespace mir::cpu {
namespace {

constexpr int kWindowRows = F32ByF32::kTileRows;

// Calls `tile.operator()<rows>(row)` on tiles that share the rows evenly, so that none is left with
// too few sums.
template <int kRows = kWindowRows>
MIR_INLINE void forEachTile(int64_t row, int64_t end, const auto& tile) {
  while (row < end) {
    const int64_t rows = end - row;
    if constexpr (kRows > 1) {
      const bool isTooTall = rows != kRows && rows < 2 * kRows - 1;
      if (isTooTall) return forEachTile<kRows - 1>(row, end, tile);
    }
    tile.template operator()<kRows>(row);
    row += kRows;
  }
}

// Only the last vector may be partial, with `lastCount` columns.
template <int kRows, int kVectors>
MIR_INLINE void storeTile(Sums<kRows, kVectors>& sums, const Block& block, int64_t row,
                          int64_t column, int64_t lastCount) {
  if (lastCount == kLanes) return storeSums<ElementType::F32>(sums, block, row, column, kLanes);
  MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
    Sums<kRows, 1> strip;
    strip.forEach([&](Floats& sum, int i, int) { sum = sums.at[i][j]; });
    const int64_t count = j + 1 < kVectors ? kLanes : lastCount;
    storeSums<ElementType::F32>(strip, block, row, column + j * kLanes, count);
  }
}

template <int kRows, int kVectors>
__attribute__((flatten, noinline)) void multiplyWindowTile(const Block& __restrict block,
                                                           const Windows& windows, int64_t row,
                                                           int64_t column) {
  constexpr int kWidth = kPanelWidth<F32ByF32>;
  prefetchResult<kRows, kVectors>(block, {.row = row, .column = column});
  const float* starts[kRows];
  MIR_UNROLL for (int i = 0; i < kRows; ++i) starts[i] =
      opaque(windows.x + windows.rowStarts[row + i]);
  const auto* b = reinterpret_cast<const float*>(block.b + column / kWidth * block.panelPitch);
  Sums<kRows, kVectors> sums;
  sums.forEach([](Floats& sum, int, int) { sum = Floats{}; });

  for (int64_t segment = 0; segment < windows.segments; ++segment) {
    int64_t k = windows.segmentStarts[segment];
    const int64_t end = k + windows.segmentLength;
    const auto multiply = [&](int steps) {
      MIR_UNROLL for (int step = 0; step < steps; ++step) {
        Floats right[kVectors];
        MIR_UNROLL for (int j = 0; j < kVectors; ++j) right[j] =
            load(b + step * kWidth + j * kLanes);
        MIR_UNROLL for (int i = 0; i < kRows; ++i) {
          const Floats left = loadSplat(starts[i] + k + step);
          MIR_UNROLL for (int j = 0; j < kVectors; ++j) sums.at[i][j] =
              F32ByF32::multiplyAdd(sums.at[i][j], left, right[j]);
        }
      }
      b = opaque(b + steps * kWidth);
    };
    constexpr int kUnroll = F32ByF32::kUnroll;
    for (; k + kUnroll <= end; k = opaque(k + kUnroll)) multiply(kUnroll);
    for (; k < end; k = opaque(k + 1)) multiply(1);
  }
  storeTile(sums, block, row, column,
            lesser(kLanes, block.columns - column - (kVectors - 1) * kLanes));
}

template <int kRows, int kVectors = F32ByF32::kPanelVectors>
MIR_INLINE void multiplyWindowPanel(const Block& block, const Windows& windows, int64_t row,
                                    int64_t column) {
  if constexpr (kVectors > 1) {
    if (block.columns - column <= (kVectors - 1) * kLanes)
      return multiplyWindowPanel<kRows, kVectors - 1>(block, windows, row, column);
  }
  multiplyWindowTile<kRows, kVectors>(block, windows, row, column);
}

// A tile of windows meets all the filters, which are few, so the result is written in order.
void multiplyWindows(const Block& block, const Windows& windows) {
  forEachTile(0, block.rows, [&]<int kRows>(int64_t row) {
    for (int64_t column = 0; column < block.columns; column += kPanelWidth<F32ByF32>)
      multiplyWindowPanel<kRows>(block, windows, row, column);
  });
}

template <int kRows, int kFilters>
__attribute__((flatten, noinline)) void dotWindowTile(const Block& __restrict block,
                                                      const Windows& windows, int64_t row,
                                                      int64_t column) {
  const float* starts[kRows];
  MIR_UNROLL for (int i = 0; i < kRows; ++i) starts[i] = windows.x + windows.rowStarts[row + i];
  const int64_t pitch = block.bPitch / kWordBytes;
  const float* b = reinterpret_cast<const float*>(block.b) + column * pitch;
  Floats sums[kRows][kFilters] = {};
  for (int64_t segment = 0; segment < windows.segments; ++segment) {
    const int64_t start = windows.segmentStarts[segment];
    forEachVector(windows.segmentLength, [&](int64_t k, int64_t count) {
      Floats right[kFilters];
      MIR_UNROLL for (int j = 0; j < kFilters; ++j) right[j] = loadSome(b + j * pitch + k, count);
      MIR_UNROLL for (int i = 0; i < kRows; ++i) {
        const Floats left = loadSome(starts[i] + start + k, count);
        MIR_UNROLL for (int j = 0; j < kFilters; ++j) sums[i][j] =
            F32ByF32::multiplyAdd(sums[i][j], left, right[j]);
      }
    });
    b += windows.segmentLength;
  }
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    float* c = reinterpret_cast<float*>(block.c + (row + i) * block.cPitch) + column;
    MIR_UNROLL for (int j = 0; j < kFilters; ++j) c[j] =
        finishOne(sumOfLanes(sums[i][j]), *block.finish, row + i, column + j);
  }
}

void multiplyWindowsByDots(const Block& block, const Windows& windows) {
  forEachTile(0, block.rows, [&]<int kRows>(int64_t row) {
    int64_t column = 0;
    for (; column + 2 <= block.columns; column += 2)
      dotWindowTile<kRows, 2>(block, windows, row, column);
    if (column < block.columns) dotWindowTile<kRows, 1>(block, windows, row, column);
  });
}

}  // namespace
}  // namespace mir::cpu
