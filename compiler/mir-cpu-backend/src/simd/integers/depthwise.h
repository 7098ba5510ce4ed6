#pragma once

// A depthwise convolution of int16. Two taps of each channel share a word, and are multiplied at
// once.

#include "simd/integers/bytes.h"

namespace mir::cpu {
namespace {

constexpr int kShortLanes = 2 * kLanes;
static_assert(kDepthwiseColumns % kShortLanes == 0);

// Half of the lanes of a and b, side by side. Which half is for the instructions to say: they take
// the lower or upper four of every eight.
template <bool kIsUpper>
MIR_INLINE Words interleaved(Words a, Words b) {
#if defined(MIR_SIMD_AVX512)
  const auto x = reinterpret_cast<__m512i>(a);
  const auto y = reinterpret_cast<__m512i>(b);
  return asWords(kIsUpper ? _mm512_unpackhi_epi16(x, y) : _mm512_unpacklo_epi16(x, y));
#elif defined(MIR_SIMD_AVX2)
  const auto x = reinterpret_cast<__m256i>(a);
  const auto y = reinterpret_cast<__m256i>(b);
  return asWords(kIsUpper ? _mm256_unpackhi_epi16(x, y) : _mm256_unpacklo_epi16(x, y));
#else
  Shorts pairs = {};
  MIR_UNROLL for (int word = 0; word < kLanes; ++word) {
    const int lane = word / 4 * 8 + word % 4 + (kIsUpper ? 4 : 0);
    pairs[2 * word] = reinterpret_cast<Shorts>(a)[lane];
    pairs[2 * word + 1] = reinterpret_cast<Shorts>(b)[lane];
  }
  return asWords(pairs);
#endif
}

// Puts the sums of those two halves back in the order of their channels.
MIR_INLINE void storeInOrder(int32_t* to, Words lower, Words upper) {
#if defined(MIR_SIMD_AVX512)
  const __m512i first = _mm512_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23);
  const __m512i second = _mm512_add_epi32(first, _mm512_set1_epi32(8));
  store(to, _mm512_permutex2var_ps(lower, first, upper));
  store(to + kLanes, _mm512_permutex2var_ps(lower, second, upper));
#elif defined(MIR_SIMD_AVX2)
  store(to, _mm256_permute2f128_ps(lower, upper, 0x20));
  store(to + kLanes, _mm256_permute2f128_ps(lower, upper, 0x31));
#else
  MIR_UNROLL for (int word = 0; word < kLanes; ++word) {
    to[word / 4 * 8 + word % 4] = bitsOf(lower)[word];
    to[word / 4 * 8 + word % 4 + 4] = bitsOf(upper)[word];
  }
#endif
}

// An odd last tap is paired with weights of zero.
MIR_INLINE void pairWeights(const DepthwiseBlock& block, int64_t column) {
  const auto centred = [&](int64_t tap) {
    int16_t lanes[kShortLanes] = {};
    const uint8_t* weights = block.weights + tap * block.weightPitch + column;
    for (int i = 0; i < kShortLanes && tap < block.taps; ++i)
      lanes[i] = static_cast<int16_t>(weights[i] - block.weightZeros[column + i]);
    return load(lanes);
  };
  for (int64_t tap = 0; tap < block.taps; tap += 2) {
    const Words first = centred(tap);
    const Words second = centred(tap + 1);
    store(block.scratch + tap * kShortLanes, interleaved<false>(first, second));
    store(block.scratch + (tap + 1) * kShortLanes, interleaved<true>(first, second));
  }
}

template <int kRows>
MIR_INLINE void convolveRows(const DepthwiseBlock& block, int64_t row, int64_t column) {
  const int16_t* windows[kRows];
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    windows[i] = opaque(block.input + block.rowStarts[row + i] + column);
  }
  Words lower[kRows] = {};
  Words upper[kRows] = {};
  for (int64_t tap = 0; tap < block.taps; tap += 2) {
    const int64_t firstTap = block.tapStarts[tap];
    const int64_t secondTap = block.tapStarts[lesser(tap + 1, block.taps - 1)];
    const Words lowerWeights = load(block.scratch + tap * kShortLanes);
    const Words upperWeights = load(block.scratch + (tap + 1) * kShortLanes);
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      const Words first = load(windows[i] + firstTap);
      const Words second = load(windows[i] + secondTap);
      lower[i] = I16Pairs::multiplyAdd(lower[i], interleaved<false>(first, second), lowerWeights);
      upper[i] = I16Pairs::multiplyAdd(upper[i], interleaved<true>(first, second), upperWeights);
    }
  }
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    storeInOrder(block.sums + (row + i) * block.sumPitch + column, lower[i], upper[i]);
  }
}

__attribute__((flatten)) void convolveDepthwise(const DepthwiseBlock& given) {
  constexpr int kRowsAtOnce = 4;
  // A copy, because the stores could otherwise be thought to change it.
  const DepthwiseBlock block = given;
  for (int64_t column = 0; column < block.columns; column += kShortLanes) {
    pairWeights(block, column);
    int64_t row = 0;
    for (; row + kRowsAtOnce <= block.rows; row += kRowsAtOnce)
      convolveRows<kRowsAtOnce>(block, row, column);
    for (; row < block.rows; ++row) convolveRows<1>(block, row, column);
  }
}

}  // namespace
}  // namespace mir::cpu
