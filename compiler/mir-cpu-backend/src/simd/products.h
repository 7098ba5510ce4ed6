#pragma once

// Covering one block of a matrix product with register tiles.

#include "simd/tiles.h"

namespace mir::cpu {
namespace {

using StripFunction = void (*)(const Block&, Strip&);

// Only floats have tiles narrower than a panel. Other words are always packed, and so padded.
template <Words kWords, int kRows = kTileRows, int kVectors = kPanelVectors>
MIR_INLINE StripFunction stripFor(int64_t rows, int64_t columns, bool isStreamed) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return stripFor<kWords, kRows - 1, kVectors>(rows, columns, isStreamed);
  }
  if constexpr (kWords != Words::Floats) {
    return multiplyStrip<kWords, kRows, kVectors, Right::Streamed>;
  } else {
    if constexpr (kVectors > 1) {
      if (columns <= (kVectors - 1) * kLanes)
        return stripFor<kWords, kRows, kVectors - 1>(rows, columns, false);
    }
    if (columns % kLanes != 0) return multiplyStrip<kWords, kRows, kVectors, Right::Ragged>;
    return isStreamed ? multiplyStrip<kWords, kRows, kPanelVectors, Right::Streamed>
                      : multiplyStrip<kWords, kRows, kVectors, Right::Cached>;
  }
}

// Few rows need a wider tile to keep the multipliers busy, and it reads several panels at once,
// which memory serves faster than one. Returns the columns that it covered.
template <Words kWords, int kRows>
int64_t multiplyWideTiles(const Block& block) {
  constexpr int kVectors = kRows == 1 ? kSumsToSaturate : 2 * kPanelVectors;
  constexpr int kColumns = kVectors * kLanes;
  int64_t column = 0;
  for (; column + kColumns <= block.columns; column += kColumns) {
    Strip strip = {0, column, kColumns, 1};
    multiplyStrip<kWords, kRows, kVectors, Right::Cached>(block, strip);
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
void multiplyByPanels(const Block& block, int64_t column) {
  // The rows are shared evenly, so that no tile is left with too few sums.
  const int64_t tiles = (block.rows + kTileRows - 1) / kTileRows;
  const int64_t fewestRows = block.rows / tiles;
  const int64_t tallerTiles = block.rows % tiles;
  const bool isStreamed = block.ahead != nullptr;
  const int64_t prefetchStep =
      isStreamed ? lesser(kCacheLine, (2 * kCacheLine + tiles - 1) / tiles) : 0;
  // A lone tile fetches half of the panel, and leaves the rest to the hardware.
  const int64_t secondStream = isStreamed ? block.depth * kPanelWidth * lesser(tiles, 2) : 0;

  for (; column < block.columns; column += kPanelWidth) {
    const int64_t width = lesser(kPanelWidth, block.columns - column);
    const float* next = block.b + column / kPanelWidth * block.bPanel;
    if (isStreamed) next = column + width < block.columns ? next + block.bPanel : block.ahead;
    const auto* start = reinterpret_cast<const char*>(next);
    Strip strip = {0, column, width, tallerTiles, {start, start + secondStream}, prefetchStep};
    if (tallerTiles > 0) stripFor<kWords>(fewestRows + 1, width, isStreamed)(block, strip);
    strip.tiles = tiles - tallerTiles;
    stripFor<kWords>(fewestRows, width, isStreamed)(block, strip);
  }
}

template <Words kWords>
void multiplyBlock(const Block& block) {
  int64_t column = 0;
  if constexpr (kWords != Words::ByteRuns) {
    const bool isPlainStream = kWords == Words::Floats && block.depth == kStreamedDepth &&
                               block.bPanel == kPanelWidth && block.accumulate &&
                               block.finish == nullptr;
    if (block.rows == 1)
      column = isPlainStream ? accumulateStreamedRows(block) : multiplyWideTiles<kWords, 1>(block);
    if (block.rows == 2) column = multiplyWideTiles<kWords, 2>(block);
  }
  multiplyByPanels<kWords>(block, column);
}

}  // namespace
}  // namespace mir::cpu
