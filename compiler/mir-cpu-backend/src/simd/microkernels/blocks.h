#pragma once

// Covering one block of a matrix product with register tiles.

#include "simd/microkernels/tiles.h"

namespace mir::cpu {
namespace {

using StripFunction = void (*)(const Block&, Strip&);

// A packed b is padded, so its tiles needn't be narrower than a panel. Those of bytes are all the
// same, since quantised networks have many layers of few channels.
template <class Inner, int kRows = Inner::kTileRows, int kVectors = Inner::kPanelVectors>
MIR_INLINE StripFunction stripFor(int64_t rows, int64_t columns, bool isStreamed) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return stripFor<Inner, kRows - 1, kVectors>(rows, columns, isStreamed);
  }
  if constexpr (!kReadsPlainRight<Inner>) {
    if constexpr (kVectors > 1 && Inner::kRight == ElementType::I8) {
      if (columns <= (kVectors - 1) * kLanes)
        return stripFor<Inner, kRows, kVectors - 1>(rows, columns, isStreamed);
    }
    return multiplyStrip<Inner, kRows, kVectors, Right::Streamed>;
  } else {
    if constexpr (kVectors > 1) {
      if (columns <= (kVectors - 1) * kLanes)
        return stripFor<Inner, kRows, kVectors - 1>(rows, columns, /*isStreamed=*/false);
    }
    if (columns % kLanes != 0) return multiplyStrip<Inner, kRows, kVectors, Right::Ragged>;
    if (isStreamed) return multiplyStrip<Inner, kRows, Inner::kPanelVectors, Right::Streamed>;
    return multiplyStrip<Inner, kRows, kVectors, Right::Cached>;
  }
}

// Few rows need a wider tile to keep the multipliers busy, and it reads several panels at once,
// which memory serves faster than one. Returns the columns that it covered.
template <class Inner, int kRows>
int64_t multiplyWideTiles(const Block& block) {
  constexpr int kVectors = kRows == 1 ? kSumsToSaturate : 2 * Inner::kPanelVectors;
  static_assert(kVectors % Inner::kPanelVectors == 0);
  constexpr int kColumns = kVectors * kLanes;
  int64_t column = 0;
  for (; column + kColumns <= block.columns; column += kColumns) {
    Strip strip = {.row = 0, .column = column, .columns = kColumns, .tiles = 1};
    multiplyStrip<Inner, kRows, kVectors, Right::Cached>(block, strip);
  }
  return column;
}

// One row of a, held in registers, against a few long rows of a plain b, which are read end to end.
// Returns the columns that it covered.
template <class Inner>
int64_t accumulateStreamedRows(const Block& block) {
  Floats left[kStreamedDepth];
  MIR_UNROLL for (int k = 0; k < kStreamedDepth; ++k) left[k] = loadSplat(block.a + k * kWordBytes);
  const int64_t pitch = block.bPitch;
  const int64_t columns = block.columns / kPanelWidth<Inner> * kPanelWidth<Inner>;
  constexpr int kVectors = 2;
  static_assert(Inner::kPanelVectors % kVectors == 0);
  const std::byte* b = block.b;
  std::byte* const end = block.c + columns * kSumBytes;
  for (std::byte* c = block.c; c != end; c += kVectors * kVectorBytes) {
    Floats sums[kVectors];
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) sums[j] = load(c + j * kVectorBytes);
    MIR_UNROLL for (int k = 0; k < kStreamedDepth; ++k) {
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
        sums[j] = multiplyAdd(left[k], load(b + k * pitch + j * kVectorBytes), sums[j]);
      }
    }
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) store(c + j * kVectorBytes, sums[j]);
    b += kVectors * kVectorBytes;
  }
  return columns;
}

// Returns the columns that it covered.
template <class Inner>
MIR_INLINE int64_t multiplyOneRow(const Block& block) {
  if constexpr (kReadsPlainRight<Inner>) {
    const bool isPlain = block.panelPitch == kPanelLineBytes<Inner>;
    if (isPlain && block.steps == kStreamedDepth && block.accumulate && block.finish == nullptr)
      return accumulateStreamedRows<Inner>(block);
  }
  return multiplyWideTiles<Inner, 1>(block);
}

// Each panel of b meets all the rows of a, whose tiles meanwhile fetch the next panel between them.
template <class Inner>
void multiplyByPanels(const Block& block, int64_t column) {
  // The rows are shared evenly, so that no tile is left with too few sums.
  const int64_t tiles = (block.rows + Inner::kTileRows - 1) / Inner::kTileRows;
  const int64_t fewestRows = block.rows / tiles;
  const int64_t tallerTiles = block.rows % tiles;
  const bool isStreamed = block.ahead != nullptr;
  int64_t prefetchStep = 0;
  int64_t secondStream = 0;
  if (isStreamed) {
    prefetchStep = lesser(kCacheLine, (2 * kCacheLine + tiles - 1) / tiles);
    // A lone tile fetches half of the panel, and leaves the rest to the hardware.
    const int64_t panelBytes = block.steps * kPanelLineBytes<Inner>;
    secondStream = tiles == 1 ? panelBytes / 4 : panelBytes / 2;
  }

  for (; column < block.columns; column += kPanelWidth<Inner>) {
    const int64_t width = lesser(kPanelWidth<Inner>, block.columns - column);
    const bool isLast = column + width == block.columns;
    const std::byte* fetched = block.b + column / kPanelWidth<Inner> * block.panelPitch;
    if (isStreamed) fetched = isLast ? block.ahead : fetched + block.panelPitch;
    Strip strip = {.row = 0,
                   .column = column,
                   .columns = width,
                   .tiles = tallerTiles,
                   .prefetch = {fetched, fetched + secondStream},
                   .prefetchStep = prefetchStep};
    if (tallerTiles > 0) stripFor<Inner>(fewestRows + 1, width, isStreamed)(block, strip);
    strip.tiles = tiles - tallerTiles;
    stripFor<Inner>(fewestRows, width, isStreamed)(block, strip);
  }
}

template <class Inner>
void multiplyBlock(const Block& block) {
  int64_t column = 0;
  if (block.rows == 1) column = multiplyOneRow<Inner>(block);
  if (block.rows == 2) column = multiplyWideTiles<Inner, 2>(block);
  multiplyByPanels<Inner>(block, column);
}

}  // namespace
}  // namespace mir::cpu
