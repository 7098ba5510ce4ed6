#pragma once

// The register tiles of a matrix product.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

// Six rows of sums, one row of b and one word of a fill the registers. a is read where it lies,
// and six row pointers are as many as x86 can spare.
constexpr int kTileRows = 6;
constexpr int kPanelVectors = MIR_SIMD_REGISTERS / 8;
constexpr int kPanelWidth = kPanelVectors * kLanes;
// Two FMA units with a latency of four need this many independent sums.
constexpr int kSumsToSaturate = 8;

enum class Words : uint8_t { Floats, Pairs };

// Where one tile lies in its block.
struct Tile {
  int64_t row;
  int64_t column;
  int64_t lastCount;  // The columns in the last vector.
  const char* prefetch;
  int64_t prefetchStep;
};

template <int kRows, int kVectors>
MIR_INLINE void finishSums(Floats (&sums)[kRows][kVectors], const Finish& finish, const Tile& tile,
                           int64_t lastCount) {
  if (finish.scale != 1) {
    MIR_UNROLL for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] *=
        finish.scale;
  }
  for (int which = 0; which < 2 && finish.addends[which] != nullptr; ++which) {
    const float* addend = finish.addends[which] + tile.row * finish.addendRows[which] + tile.column;
    MIR_UNROLL for (int i = 0; i < kRows; ++i, addend += finish.addendRows[which]) {
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) sums[i][j] +=
          loadSome(addend + j * kLanes, j + 1 < kVectors ? kLanes : lastCount);
    }
  }
  if (finish.relu) {
    MIR_UNROLL for (int i = 0; i < kRows * kVectors; ++i) {
      sums[i / kVectors][i % kVectors] = larger(Floats{}, sums[i / kVectors][i % kVectors]);
    }
  }
}

// A tile may span several panels. If it is ragged, its last vector is partial.
template <Words kWords, int kRows, int kVectors, bool kRagged>
__attribute__((flatten, noinline)) void multiplyTile(const Block& block, const Tile& tile) {
  const int64_t lastCount = kRagged ? tile.lastCount : kLanes;
  const auto countOf = [&](int j) { return j + 1 < kVectors ? kLanes : lastCount; };
  const int64_t aRow = block.aRow;
  const int64_t bRow = block.bRow;
  const int64_t bPanel = block.bPanel;
  const int64_t cRow = block.cRow;
  const float* a = block.a + tile.row * aRow;
  const float* b = block.b + tile.column / kPanelWidth * bPanel;
  float* c = block.c + tile.row * cRow + tile.column;

  Floats sums[kRows][kVectors];
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
      sums[i][j] = Floats{};
      __builtin_prefetch(c + i * cRow + j * kLanes, 1);
    }
  }

  // Two pointers and one stride reach all six rows.
  const float* lower = kRows > 3 ? a + 3 * aRow : a;
  const auto step = [&](int k) {
    Floats right[kVectors];
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
      const float* from = b + j / kPanelVectors * bPanel + j % kPanelVectors * kLanes;
      right[j] = kRagged && j + 1 == kVectors ? loadFirst(from, lastCount) : load(from);
    }
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      const Floats left = loadSplat((i < 3 ? a : lower) + i % 3 * aRow + k);
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
        if constexpr (kWords == Words::Floats) accumulate(sums[i][j], left, right[j]);
        if constexpr (kWords == Words::Pairs)
          sums[i][j] = multiplyAddPairs(left, right[j], sums[i][j]);
      }
    }
    b = opaque(b + bRow);
  };
  const auto advance = [&](int steps) {
    a = opaque(a + steps);
    if (kRows > 3) lower = opaque(lower + steps);
  };
  constexpr int kUnroll = kRagged ? 1 : 4;
  const char* prefetch = tile.prefetch;
  const int64_t prefetchStep = tile.prefetchStep;
  int64_t remaining = block.depth;
  for (; remaining >= kUnroll; remaining -= kUnroll, advance(kUnroll)) {
    MIR_UNROLL for (int k = 0; k < kUnroll; ++k) {
      if (!kRagged && k * kPanelVectors % kUnroll == 0) {
        __builtin_prefetch(prefetch, 0, 2);
        prefetch = opaque(prefetch + prefetchStep);
      }
      step(k);
    }
  }
  for (; remaining > 0; --remaining, advance(1)) step(0);

  // Earlier sums are added last, by when they have arrived in cache.
  if (block.accumulate) {
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
        const Floats earlier = loadSome(c + i * cRow + j * kLanes, countOf(j));
        sums[i][j] = kWords == Words::Floats
                         ? sums[i][j] + earlier
                         : reinterpret_cast<Floats>(reinterpret_cast<Bits>(sums[i][j]) +
                                                    reinterpret_cast<Bits>(earlier));
      }
    }
  }
  if (kWords == Words::Floats && block.finish != nullptr)
    finishSums(sums, *block.finish, tile, lastCount);
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    MIR_UNROLL for (int j = 0; j < kVectors; ++j)
        storeSome(c + i * cRow + j * kLanes, sums[i][j], countOf(j));
  }
}

using TileFunction = void (*)(const Block&, const Tile&);

template <Words kWords, int kRows = kTileRows, int kVectors = kPanelVectors>
MIR_INLINE TileFunction tileFor(int64_t rows, int64_t vectors, bool isRagged) {
  if constexpr (kRows > 1) {
    if (rows < kRows) return tileFor<kWords, kRows - 1, kVectors>(rows, vectors, isRagged);
  }
  if constexpr (kVectors > 1) {
    if (vectors < kVectors) return tileFor<kWords, kRows, kVectors - 1>(rows, vectors, isRagged);
  }
  return isRagged ? multiplyTile<kWords, kRows, kVectors, true>
                  : multiplyTile<kWords, kRows, kVectors, false>;
}

// Few rows need a wider tile to keep the FMA units busy. Returns the columns that it covered.
template <Words kWords, int kRows>
int64_t multiplyWideTiles(const Block& block) {
  constexpr int kVectors = kRows == 1 ? kSumsToSaturate : 4;
  Tile tile = {0, 0, kLanes, reinterpret_cast<const char*>(block.b), 0};
  for (; tile.column + kVectors * kLanes <= block.columns; tile.column += kVectors * kLanes) {
    multiplyTile<kWords, kRows, kVectors, false>(block, tile);
  }
  return tile.column;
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
  if (block.rows == 1)
    column = isStreamed ? accumulateStreamedRows(block) : multiplyWideTiles<kWords, 1>(block);
  if (block.rows == 2) column = multiplyWideTiles<kWords, 2>(block);

  // The rows are shared evenly, so that no tile is left with too few sums.
  const int64_t tiles = (block.rows + kTileRows - 1) / kTileRows;
  const int64_t fewestRows = block.rows / tiles;
  const int64_t tallerTiles = block.rows % tiles;
  constexpr int64_t kCacheLine = 64;
  const int64_t prefetchStep =
      block.prefetch ? lesser(kCacheLine, (4 * kPanelWidth * 4 / kPanelVectors + tiles - 1) / tiles)
                     : 0;

  for (; column < block.columns; column += kPanelWidth) {
    const int64_t width = lesser(kPanelWidth, block.columns - column);
    const int64_t vectors = (width + kLanes - 1) / kLanes;
    const TileFunction shorter = tileFor<kWords>(fewestRows, vectors, width % kLanes != 0);
    const TileFunction taller = tileFor<kWords>(fewestRows + 1, vectors, width % kLanes != 0);
    const float* next = block.b + (column / kPanelWidth + (block.prefetch ? 1 : 0)) * block.bPanel;
    Tile tile = {0, column, width - (vectors - 1) * kLanes, reinterpret_cast<const char*>(next),
                 prefetchStep};
    for (int64_t i = 0; i < tiles; ++i) {
      (i < tallerTiles ? taller : shorter)(block, tile);
      tile.row += fewestRows + (i < tallerTiles ? 1 : 0);
      tile.prefetch += block.depth / 4 * kPanelVectors * prefetchStep;
    }
  }
}

MIR_INLINE float finishOne(float sum, const Finish& finish, int64_t row, int64_t column) {
  sum *= finish.scale;
  for (int which = 0; which < 2 && finish.addends[which] != nullptr; ++which) {
    sum += finish.addends[which][row * finish.addendRows[which] + column];
  }
  return finish.relu && sum < 0 ? 0 : sum;
}

template <int kRows, int kColumns>
__attribute__((flatten)) void multiplyDotTile(const Block& block, int64_t row, int64_t column) {
  const float* a = block.a + row * block.aRow;
  const float* b = block.b + column * block.bRow;
  Floats sums[kRows][kColumns] = {};
  forEachVector(block.depth, [&](int64_t k, int64_t count) {
    Floats left[kRows];
    MIR_UNROLL for (int i = 0; i < kRows; ++i) left[i] = loadSome(a + i * block.aRow + k, count);
    MIR_UNROLL for (int j = 0; j < kColumns; ++j) {
      const Floats right = loadSome(b + j * block.bRow + k, count);
      MIR_UNROLL for (int i = 0; i < kRows; ++i) sums[i][j] =
          multiplyAdd(left[i], right, sums[i][j]);
    }
  });
  float totals[kRows][kColumns];
  MIR_UNROLL for (int i = 0; i < kRows * kColumns; ++i) totals[i / kColumns][i % kColumns] =
      sumOfLanes(sums[i / kColumns][i % kColumns]);
  for (int i = 0; i < kRows; ++i) {
    for (int j = 0; j < kColumns; ++j) {
      block.c[(row + i) * block.cRow + column + j] =
          block.finish != nullptr ? finishOne(totals[i][j], *block.finish, row + i, column + j)
                                  : totals[i][j];
    }
  }
}

template <int kColumns>
void multiplyDotColumns(const Block& block, int64_t column) {
  int64_t row = 0;
  for (; block.rows - row >= 3 && block.rows - row != 4; row += 3)
    multiplyDotTile<3, kColumns>(block, row, column);
  for (; block.rows - row >= 2; row += 2) multiplyDotTile<2, kColumns>(block, row, column);
  if (row < block.rows) multiplyDotTile<1, kColumns>(block, row, column);
}

void multiplyByDots(const Block& block) {
  int64_t column = 0;
  for (; block.rows == 1 && column + kSumsToSaturate <= block.columns; column += kSumsToSaturate) {
    multiplyDotTile<1, kSumsToSaturate>(block, 0, column);
  }
  for (; column + 4 <= block.columns; column += 4) multiplyDotColumns<4>(block, column);
  for (; column < block.columns; ++column) multiplyDotColumns<1>(block, column);
}

}  // namespace
}  // namespace mir::cpu
