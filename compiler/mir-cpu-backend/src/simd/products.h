#pragma once

// Covering one block of a matrix product with register tiles.

#include "simd/tiles.h"

namespace mir::cpu {
namespace {

using StripFunction = void (*)(const Block&, Strip&);

// Only floats have tiles narrower than a panel. Other words are always packed, and so padded.
template <Words kWords, int kRows = kTileRows, int kVectors = kPanelVectors>
MIR_INLINE StripFunction stripFor(int64_t rows, int64_t columns) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return stripFor<kWords, kRows - 1, kVectors>(rows, columns);
  }
  if constexpr (kWords == Words::Floats) {
    if constexpr (kVectors > 1) {
      if (columns <= (kVectors - 1) * kLanes)
        return stripFor<kWords, kRows, kVectors - 1>(rows, columns);
    }
    if (columns % kLanes != 0) return multiplyStrip<kWords, kRows, kVectors, true>;
  }
  return multiplyStrip<kWords, kRows, kVectors, false>;
}

// Few rows need a wider tile to keep the multipliers busy, and it reads several panels at once,
// which memory serves faster than one. Returns the columns that it covered.
template <Words kWords, int kRows>
int64_t multiplyWideTiles(const Block& block) {
  constexpr int kVectors = kRows == 1 ? kSumsToSaturate : 4;
  constexpr int kColumns = kVectors * kLanes;
  int64_t column = 0;
  for (; column + kColumns <= block.columns; column += kColumns) {
    Strip strip = {0, 1, column, kColumns, reinterpret_cast<const char*>(block.b), 0};
    multiplyStrip<kWords, kRows, kVectors, false>(block, strip);
  }
  return column;
}

// One row of a, held in registers, against a few long rows of a plain b, which are read end to end.
// Returns the columns that it covered.
int64_t accumulateStreamedRows(const Block& block) {
  Floats left[kStreamedDepth];
  MIR_UNROLL for (int k = 0; k < kStreamedDepth; ++k) left[k] = loadSplat(block.a + k);
  const int64_t bRow = block.bRow;
  const int64_t columns = block.columns / kPanelWidth * kPanelWidth;
  const float* b = block.b;
  for (float *c = block.c, *end = c + columns; c != end; c += 2 * kLanes, b += 2 * kLanes) {
    Floats sums[2] = {load(c), load(c + kLanes)};
    MIR_UNROLL for (int k = 0; k < kStreamedDepth; ++k) {
      MIR_UNROLL for (int j = 0; j < 2; ++j) sums[j] =
          multiplyAdd(left[k], load(b + k * bRow + j * kLanes), sums[j]);
    }
    MIR_UNROLL for (int j = 0; j < 2; ++j) store(c + j * kLanes, sums[j]);
  }
  return columns;
}

// Each panel of b meets all the rows of a, whose tiles meanwhile fetch the next panel between them.
template <Words kWords>
void multiplyBlock(const Block& block) {
  int64_t column = 0;
  const bool isStreamed = kWords == Words::Floats && block.depth == kStreamedDepth &&
                          block.bPanel == kPanelWidth && block.accumulate &&
                          block.finish == nullptr;
  if constexpr (kWords != Words::ByteRuns) {
    if (block.rows == 1)
      column = isStreamed ? accumulateStreamedRows(block) : multiplyWideTiles<kWords, 1>(block);
    if (block.rows == 2) column = multiplyWideTiles<kWords, 2>(block);
  }

  // The rows are shared evenly, so that no tile is left with too few sums.
  const int64_t tiles = (block.rows + kTileRows - 1) / kTileRows;
  const int64_t fewestRows = block.rows / tiles;
  const int64_t tallerTiles = block.rows % tiles;
  const int64_t prefetchStep =
      block.ahead != nullptr ? lesser(kCacheLine, (2 * kCacheLine + tiles - 1) / tiles) : 0;

  for (; column < block.columns; column += kPanelWidth) {
    const int64_t width = lesser(kPanelWidth, block.columns - column);
    const float* next = block.b + column / kPanelWidth * block.bPanel;
    if (block.ahead != nullptr)
      next = column + width < block.columns ? next + block.bPanel : block.ahead;
    Strip strip = {0,           tallerTiles, column, width, reinterpret_cast<const char*>(next),
                   prefetchStep};
    if (tallerTiles > 0) stripFor<kWords>(fewestRows + 1, width)(block, strip);
    strip.tiles = tiles - tallerTiles;
    stripFor<kWords>(fewestRows, width)(block, strip);
  }
}

}  // namespace
}  // namespace mir::cpu
