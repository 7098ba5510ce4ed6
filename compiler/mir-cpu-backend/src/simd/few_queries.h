#pragma once

// The two products of attention for a few queries, whose speed is that of reading the cache.

#include "simd/microkernels/dots.h"

namespace mir::cpu {
namespace {

constexpr int kQueriesInTile = 3;

MIR_INLINE void prefetchKey(const KeyChunk& chunk, int64_t key) {
  const std::byte* row = chunk.ahead + key * chunk.aheadPitch;
  for (int64_t i = 0; i < chunk.aheadBytes; i += kCacheLine) __builtin_prefetch(row + i);
}

// Calls `visit<rows>(first row)`.
MIR_INLINE void forEachQueryTile(int64_t rows, auto visit) {
  int64_t row = 0;
  for (; rows - row >= kQueriesInTile; row += kQueriesInTile)
    visit.template operator()<kQueriesInTile>(row);
  if (rows - row == 2) visit.template operator()<2>(row);
  if (rows - row == 1) visit.template operator()<1>(row);
}

void scoreKeys(const Plane& scores, const Plane& queries, int64_t rows, float scale,
               const KeyChunk& keys) {
  constexpr int kKeysInTile = 4;
  const Finish finish = {.scale = scale};
  const Block block = {.a = queries.data,
                       .aPitch = queries.row * kWordBytes,
                       .b = reinterpret_cast<const std::byte*>(keys.data),
                       .bPitch = keys.pitch * kWordBytes,
                       .c = scores.data,
                       .cPitch = scores.row * kWordBytes,
                       .rows = rows,
                       .steps = keys.width,
                       .finish = &finish};
  int64_t key = 0;
  for (; key + kKeysInTile <= keys.count; key += kKeysInTile) {
    for (int i = 0; i < kKeysInTile; ++i) prefetchKey(keys, key + i);
    multiplyDotColumns<kKeysInTile>(block, key);
  }
  for (; key < keys.count; ++key) multiplyDotColumns<1>(block, key);
}

// `count` is the number of columns in each vector.
template <int kRows, int kVectors>
MIR_INLINE void addValueTile(float* sums, int64_t sumPitch, const float* weights,
                             int64_t weightPitch, const KeyChunk& values, int64_t column,
                             int64_t count, bool prefetches) {
  Floats tile[kRows][kVectors] = {};
  const float* row = values.data + column;
  for (int64_t key = 0; key < values.count; ++key, row += values.pitch) {
    if (prefetches) prefetchKey(values, key);
    Floats ofKey[kRows];
    MIR_UNROLL for (int i = 0; i < kRows; ++i) ofKey[i] =
        loadSplat(weights + i * weightPitch + key);
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
      const Floats value = loadSome(row + j * kLanes, count);
      MIR_UNROLL for (int i = 0; i < kRows; ++i) tile[i][j] =
          multiplyAdd(ofKey[i], value, tile[i][j]);
    }
  }
  MIR_UNROLL for (int i = 0; i < kRows; ++i) {
    MIR_UNROLL for (int j = 0; j < kVectors; ++j) {
      float* to = sums + i * sumPitch + column + j * kLanes;
      storeSome(to, loadSome(to, count) + tile[i][j], count);
    }
  }
}

__attribute__((flatten)) void addValues(const Plane& sums, const Plane& weights, int64_t rows,
                                        const KeyChunk& values) {
  forEachQueryTile(rows, [&]<int kRows>(int64_t row) {
    float* to = reinterpret_cast<float*>(sums.data) + row * sums.row;
    const float* from = reinterpret_cast<const float*>(weights.data) + row * weights.row;
    constexpr int kVectors = 4;
    constexpr int64_t kColumns = int64_t{kVectors} * kLanes;
    int64_t column = 0;
    for (; column + kColumns <= values.width; column += kColumns)
      addValueTile<kRows, kVectors>(to, sums.row, from, weights.row, values, column, kLanes,
                                    row + column == 0);
    for (; column < values.width; column += kLanes) {
      addValueTile<kRows, 1>(to, sums.row, from, weights.row, values, column,
                             lesser(kLanes, values.width - column), row + column == 0);
    }
  });
}

}  // namespace
}  // namespace mir::cpu
