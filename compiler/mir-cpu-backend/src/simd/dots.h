#pragma once

// A few rows against a transposed operand, as dot products along the depth.

#include "simd/tiles.h"

namespace mir::cpu {
namespace {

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
