#pragma once

// Rearranging 32-bit words for the register tiles.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

// For a b of float32.
template <int kWidth>
__attribute__((flatten)) void packRowMajor(std::byte* panels, const std::byte* b, int64_t bPitch,
                                           int64_t depth, int64_t columns) {
  // A few rows at a time, so that both the reads and the writes come in runs.
  constexpr int64_t kRowsAtOnce = 8;
  for (int64_t first = 0; first < depth; first += kRowsAtOnce) {
    const int64_t last = lesser(depth, first + kRowsAtOnce);
    for (int64_t column = 0; column < columns; column += kWidth) {
      for (int64_t k = first; k < last; ++k) {
        const float* from = reinterpret_cast<const float*>(b + k * bPitch) + column;
        float* to = reinterpret_cast<float*>(panels) + column * depth + k * kWidth;
        __builtin_prefetch(b + (k + kRowsAtOnce) * bPitch + column * kWordBytes);
        if (column + kWidth <= columns) {
          MIR_UNROLL for (int j = 0; j < kWidth; j += kLanes) store(to + j, load(from + j));
        } else {
          forEachVector(columns - column, [&](int64_t j, int64_t count) {
            store(to + j, loadSome(from + j, count));
          });
        }
      }
    }
  }
}

using Quad = int32_t __attribute__((vector_size(16)));

#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
constexpr int kTransposeWidth = 8;

// Four words of each of eight rows become eight words of each of four. Loading the halves
// separately does the step across halves without a shuffle.
MIR_INLINE void transposeTile(float* to, int64_t toRow, const float* from, int64_t fromRow) {
  __m256 x[4];
  MIR_UNROLL for (int i = 0; i < 4; ++i) {
    x[i] = _mm256_loadu2_m128(from + (i + 4) * fromRow, from + i * fromRow);
  }
  const __m256 low01 = _mm256_unpacklo_ps(x[0], x[1]);
  const __m256 high01 = _mm256_unpackhi_ps(x[0], x[1]);
  const __m256 low23 = _mm256_unpacklo_ps(x[2], x[3]);
  const __m256 high23 = _mm256_unpackhi_ps(x[2], x[3]);
  _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
  _mm256_storeu_ps(to + toRow, _mm256_shuffle_ps(low01, low23, 0xEE));
  _mm256_storeu_ps(to + 2 * toRow, _mm256_shuffle_ps(high01, high23, 0x44));
  _mm256_storeu_ps(to + 3 * toRow, _mm256_shuffle_ps(high01, high23, 0xEE));
}
#else
constexpr int kTransposeWidth = 4;

MIR_INLINE void transposeTile(float* to, int64_t toRow, const float* from, int64_t fromRow) {
  Quad x[4];
  MIR_UNROLL for (int i = 0; i < 4; ++i) __builtin_memcpy(&x[i], from + i * fromRow, sizeof(Quad));
  MIR_UNROLL for (int i = 0; i < 4; ++i) {
    const Quad column = {x[0][i], x[1][i], x[2][i], x[3][i]};
    __builtin_memcpy(to + i * toRow, &column, sizeof column);
  }
}
#endif

void transposeWords(void* result, int64_t toRow, const void* words, int64_t fromRow, int64_t rows,
                    int64_t columns) {
  // They are only moved, so any words can pass for floats.
  auto* to = static_cast<float*>(result);
  const auto* from = static_cast<const float*>(words);
  const auto copyWords = [&](int64_t firstRow, int64_t lastRow, int64_t firstColumn,
                             int64_t lastColumn) {
    for (int64_t i = firstRow; i < lastRow; ++i) {
      for (int64_t j = firstColumn; j < lastColumn; ++j)
        __builtin_memcpy(to + i * toRow + j, from + j * fromRow + i, kWordBytes);
    }
  };
  const int64_t wholeRows = rows / 4 * 4;
  const int64_t wholeColumns = columns / kTransposeWidth * kTransposeWidth;
  // Each cache line is used up while it is held, whatever the pitches: a band reads whole lines,
  // and its tiles write whole lines. A narrow result stays in cache for a taller band.
  constexpr int64_t kLineWords = 16;
  const int64_t bandRows = toRow <= 4 * kLineWords ? 8 * kLineWords : kLineWords;
  const auto transposeBand = [&]<int kTiles>(int64_t first, int64_t j) {
    float* target = to + first * toRow + j;
    const float* source = from + j * fromRow + first;
    const float* end = source + lesser(bandRows, wholeRows - first);
    for (; source != end; source = opaque(source + 4)) {
      MIR_UNROLL for (int k = 0; k < kTiles * kTransposeWidth; k += kTransposeWidth)
          transposeTile(target + k, toRow, source + k * fromRow, fromRow);
      target = opaque(target + 4 * toRow);
    }
  };
  for (int64_t first = 0; first < wholeRows; first += bandRows) {
    int64_t j = 0;
    for (; j + kLineWords <= wholeColumns; j += kLineWords)
      transposeBand.template operator()<kLineWords / kTransposeWidth>(first, j);
    for (; j < wholeColumns; j += kTransposeWidth) transposeBand.template operator()<1>(first, j);
  }
  if (wholeRows < rows) copyWords(wholeRows, rows, 0, wholeColumns);
  if (wholeColumns < columns) copyWords(0, rows, wholeColumns, columns);
}

}  // namespace
}  // namespace mir::cpu
