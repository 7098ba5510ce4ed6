#pragma once

// Loops over one contiguous row.

#include "simd/math.h"

namespace mir::cpu {
namespace {

// Folds `term(x)` over a row with `combine`, whose neutral element is `neutral`. Four chains hide
// the latency of one, and keep long sums more accurate.
MIR_INLINE float foldRow(const float* x, int64_t length, float neutral, auto term, auto combine) {
  constexpr int kChains = 4;
  Floats totals[kChains] = {splat(neutral), splat(neutral), splat(neutral), splat(neutral)};
  int64_t done = 0;
  for (; done + kChains * kLanes <= length; done += kChains * kLanes) {
    MIR_UNROLL for (int i = 0; i < kChains; ++i) {
      totals[i] = combine(totals[i], term(load(x + done + i * kLanes)));
    }
  }
  forEachVector(length - done, [&](int64_t index, int64_t count) {
    Floats terms = term(loadSome(x + done + index, count));
    if (count < kLanes) terms = firstLanes(count) ? terms : splat(neutral);
    totals[0] = combine(totals[0], terms);
  });
  return foldLanes(combine(combine(totals[0], totals[1]), combine(totals[2], totals[3])), combine);
}

constexpr auto kItself = [](Floats x) { return x; };
constexpr auto kAdd = [](Floats a, Floats b) { return a + b; };

// `pick` may drop a NaN, which is therefore looked for on the side, where nothing waits for it.
MIR_INLINE float extremeOfRow(const float* x, int64_t count, auto pick) {
  Floats sum = {};
  const auto summed = [&](Floats v) {
    sum += v;
    return v;
  };
  const float extreme = foldRow(x, count, x[0], summed, pick);
  if (allLanes(~isNaN(sum))) return extreme;
  // Infinities of both signs come here too.
  for (int64_t i = 0; i < count; ++i) {
    if (__builtin_isnan(x[i]) != 0) return x[i];
  }
  return extreme;
}

__attribute__((flatten)) void reduceRows(Function function, float* out, const Plane& x,
                                         int64_t rows, int64_t count) {
  for (int64_t i = 0; i < rows; ++i) {
    const float* row = reinterpret_cast<const float*>(x.data) + i * x.row;
    if (function == Function::Add) {
      out[i] = foldRow(row, count, 0, kItself, kAdd);
    } else if (function == Function::Min) {
      out[i] = extremeOfRow(row, count, [](Floats a, Floats b) { return smaller(a, b); });
    } else {
      out[i] = extremeOfRow(row, count, [](Floats a, Floats b) { return larger(a, b); });
    }
  }
}

float reduceRow(Function function, const float* x, int64_t count) {
  float total = 0;
  reduceRows(function, &total, {reinterpret_cast<std::byte*>(const_cast<float*>(x))}, 1, count);
  return total;
}

MIR_INLINE float exponentiateRow(float* out, const float* x, int64_t length, float top) {
  const auto exponent = [&](Floats v) { return (v - top) * kLog2E; };
  Floats sums = {};
  int64_t done = 0;
  for (; done + kBundle * kLanes <= length; done += kBundle * kLanes) {
    const Bundle weights = exp2OfNonPositive(each(exponent, loadBundle(x + done)));
    storeBundle(out + done, weights);
    sums += (weights.at[0] + weights.at[1]) + (weights.at[2] + weights.at[3]);
  }
  forEachVector(length - done, [&](int64_t index, int64_t count) {
    const Floats weights = exp2OfNonPositive(exponent(loadSome(x + done + index, count)));
    storeSome(out + done + index, weights, count);
    sums += count == kLanes ? weights : fromBits(bitsOf(weights) & firstLanes(count));
  });
  return sumOfLanes(sums);
}

__attribute__((flatten)) void exponentiateRows(float* out, const float* x, int64_t rows,
                                               int64_t pitch, int64_t length, float* sums,
                                               float* largest) {
  // A few maxima are found ahead, so that short rows don't each wait for their own.
  constexpr int64_t kAhead = 4;
  for (int64_t first = 0; first < rows; first += kAhead) {
    float* tops = (largest != nullptr ? largest : sums);
    const int64_t last = lesser(rows, first + kAhead);
    // A NaN needn't win here: it reaches the sum by itself.
    for (int64_t i = first; i < last; ++i)
      tops[i] = foldRow(x + i * pitch, length, -__builtin_inff(), kItself,
                        [](Floats a, Floats b) { return larger(a, b); });
    for (int64_t i = first; i < last; ++i)
      sums[i] = exponentiateRow(out + i * pitch, x + i * pitch, length, tops[i]);
  }
}

__attribute__((flatten)) void normaliseRow(float* out, const float* x, int64_t length,
                                           const RowNorm& given) {
  const RowNorm norm = given;
  const auto size = static_cast<float>(length);
  const float mean = norm.centered ? foldRow(x, length, 0, kItself, kAdd) / size : 0;
  const auto squaredDeviation = [&](Floats v) { return (v - mean) * (v - mean); };
  const float variance = foldRow(x, length, 0, squaredDeviation, kAdd) / size;
  const float scale = 1 / __builtin_sqrtf(variance + norm.epsilon);
  forEachVector(length, [&](int64_t index, int64_t count) {
    Floats y = (loadSome(x + index, count) - mean) * scale;
    if (norm.weight != nullptr) y *= loadSome(norm.weight + index, count);
    if (norm.bias != nullptr) y += loadSome(norm.bias + index, count);
    storeSome(out + index, y, count);
  });
}

}  // namespace
}  // namespace mir::cpu
