#pragma once

// A few rows of float32 against a transposed operand, as dot products along the depth.

#include "simd/microkernels/tiles.h"

namespace mir::cpu {
namespace {

MIR_INLINE float finishOne(float sum, const Finish& finish, int64_t row, int64_t column) {
  sum *= finish.scale;
  for (int which = 0; which < 2 && finish.addends[which] != nullptr; ++which) {
    sum += finish.addends[which][row * finish.addendRows[which] + column];
  }
  Sums<1, 1> one = {{{splat(sum)}}};
  activate(one, finish.activation);
  return one.at[0][0][0];
}

template <int kRows, int kColumns>
__attribute__((flatten)) void multiplyDotTile(const Block& block, int64_t row, int64_t column) {
  const std::byte* a = block.a + row * block.aPitch;
  const std::byte* b = block.b + column * block.bPitch;
  Floats sums[kRows][kColumns] = {};
  forEachVector(block.steps, [&](int64_t k, int64_t count) {
    Floats left[kRows];
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      left[i] = loadSome(a + i * block.aPitch + k * kWordBytes, count);
    }
    MIR_UNROLL for (int j = 0; j < kColumns; ++j) {
      const Floats right = loadSome(b + j * block.bPitch + k * kWordBytes, count);
      MIR_UNROLL for (int i = 0; i < kRows; ++i) {
        sums[i][j] = multiplyAdd(left[i], right, sums[i][j]);
      }
    }
  });
  float totals[kRows][kColumns];
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    MIR_UNROLL for (int j = 0; j < kColumns; ++j) totals[i][j] = sumOfLanes(sums[i][j]);
  }
  for (int i = 0; i < kRows; ++i) {
    auto* c = reinterpret_cast<float*>(block.c + (row + i) * block.cPitch) + column;
    for (int j = 0; j < kColumns; ++j) {
      const float total = totals[i][j];
      c[j] = block.finish != nullptr ? finishOne(total, *block.finish, row + i, column + j) : total;
    }
  }
}

template <int kColumns>
void multiplyDotColumns(const Block& block, int64_t column) {
  int64_t row = 0;
  // Four rows go as two and two, which keeps more sums in flight than three and one.
  for (; block.rows - row >= 3 && block.rows - row != 4; row += 3)
    multiplyDotTile<3, kColumns>(block, row, column);
  for (; block.rows - row >= 2; row += 2) multiplyDotTile<2, kColumns>(block, row, column);
  if (row < block.rows) multiplyDotTile<1, kColumns>(block, row, column);
}

void multiplyByDots(const Block& block) {
  int64_t column = 0;
  if (block.rows == 1) {
    for (; column + kSumsToSaturate <= block.columns; column += kSumsToSaturate)
      multiplyDotTile<1, kSumsToSaturate>(block, 0, column);
  }
  for (; column + 4 <= block.columns; column += 4) multiplyDotColumns<4>(block, column);
  for (; column < block.columns; ++column) multiplyDotColumns<1>(block, column);
}

}  // namespace
}  // namespace mir::cpu
