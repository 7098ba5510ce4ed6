#pragma once

// Several rows of floats combined into one, in registers.

#include "simd/math.h"

namespace mir::cpu {
namespace {

// Calls `visit.operator()<vectors>(index, count)` on pieces of a row. Only a lone vector may have a
// `count` below kLanes.
MIR_INLINE void forEachPiece(int64_t length, const auto& visit) {
  int64_t done = 0;
  for (; done + kBundle * kLanes <= length; done += kBundle * kLanes)
    visit.template operator()<kBundle>(done, kLanes);
  forEachVector(length - done, [&](int64_t index, int64_t count) {
    visit.template operator()<1>(done + index, count);
  });
}

MIR_INLINE void combineTermsBy(const Plane& out, const Terms& terms, int64_t rows, int64_t columns,
                               auto combine) {
  for (int64_t row = 0; row < rows; ++row) {
    float* to = reinterpret_cast<float*>(out.data) + row * out.row;
    const float* first = reinterpret_cast<const float*>(terms.first.data) + row * terms.first.row;
    forEachPiece(columns, [&]<int kVectors>(int64_t column, int64_t count) {
      const float* start = (terms.accumulate ? to : first) + column;
      Floats totals[kVectors];
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) totals[j] = loadSome(start + j * kLanes, count);
      for (int64_t term = terms.accumulate ? 0 : 1; term < terms.count; ++term) {
        const float* from = first + term * terms.stride + column;
        MIR_UNROLL for (int j = 0; j < kVectors; ++j) totals[j] =
            combine(totals[j], loadSome(from + j * kLanes, count));
      }
      MIR_UNROLL for (int j = 0; j < kVectors; ++j)
          storeSome(to + column + j * kLanes, totals[j], count);
    });
  }
}

__attribute__((flatten)) void combineTerms(Function function, const Plane& givenOut,
                                           const Terms& givenTerms, int64_t rows, int64_t columns) {
  // Copies, because the stores could otherwise be thought to change them.
  const Plane out = givenOut;
  const Terms terms = givenTerms;
  if (out.row == columns && terms.first.row == columns) {
    columns *= rows;
    rows = 1;
  }
  const auto combineBy = [&](auto combine) { combineTermsBy(out, terms, rows, columns, combine); };
  if (function == Function::Add) return combineBy([](Floats a, Floats b) { return a + b; });
  if (function == Function::Min)
    return combineBy([](Floats a, Floats b) { return minimumOrNaN(a, b); });
  combineBy([](Floats a, Floats b) { return maximumOrNaN(a, b); });
}

__attribute__((flatten)) void weightedSum(float* out, const float* x, const int64_t* offsets,
                                          const float* weights, int64_t terms, int64_t length) {
  forEachPiece(length, [&]<int kVectors>(int64_t column, int64_t count) {
    Floats sums[kVectors] = {};
    for (int64_t term = 0; term < terms; ++term) {
      const float* from = x + offsets[term] + column;
      const Floats weight = splat(weights[term]);
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) sums[j] =
          multiplyAdd(loadSome(from + j * kLanes, count), weight, sums[j]);
    }
    MIR_UNROLL for (int j = 0; j < kVectors; ++j)
        storeSome(out + column + j * kLanes, sums[j], count);
  });
}

}  // namespace
}  // namespace mir::cpu
