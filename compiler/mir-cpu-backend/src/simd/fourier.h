#pragma once

// Passes of Stockham's FFT, which needs no reordering. Each lane holds a signal of its own.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

struct Complexes {
  Floats real;
  Floats imaginary;

  MIR_INLINE Complexes operator+(const Complexes& x) const {
    return {real + x.real, imaginary + x.imaginary};
  }
  MIR_INLINE Complexes operator-(const Complexes& x) const {
    return {real - x.real, imaginary - x.imaginary};
  }
  MIR_INLINE Complexes operator*(const Complex& w) const {
    return {multiplyAdd(real, splat(w.real), imaginary * -w.imaginary),
            multiplyAdd(real, splat(w.imaginary), imaginary * w.real)};
  }
};

MIR_INLINE Complexes loadComplexes(const float* signals, int64_t index) {
  const float* from = signals + 2 * kLanes * index;
  return {load(from), load(from + kLanes)};
}

MIR_INLINE void storeComplexes(float* signals, int64_t index, const Complexes& x) {
  float* to = signals + 2 * kLanes * index;
  store(to, x.real);
  store(to + kLanes, x.imaginary);
}

// The transform of `radix` numbers: `get(k)` reads one, and `put(j, value)` takes a result.
MIR_INLINE void butterfly(const FourierPass& pass, int64_t radix, auto get, auto put) {
  const int64_t step = pass.length / radix;
  if (radix == 2) {
    put(0, get(0) + get(1));
    put(1, get(0) - get(1));
  } else if (radix == 4) {
    const Complexes evenSum = get(0) + get(2);
    const Complexes evenDifference = get(0) - get(2);
    const Complexes oddSum = get(1) + get(3);
    const Complexes odd = get(1) - get(3);
    const float sign = pass.roots[step].imaginary;
    const Complexes turned = {odd.imaginary * -sign, odd.real * sign};
    put(0, evenSum + oddSum);
    put(1, evenDifference + turned);
    put(2, evenSum - oddSum);
    put(3, evenDifference - turned);
  } else {
    for (int64_t j = 0; j < radix; ++j) {
      Complexes sum = get(0);
      for (int64_t k = 1, power = j; k < radix; ++k) {
        sum = sum + get(k) * pass.roots[power * step];
        power += power + j < radix ? j : j - radix;
      }
      put(j, sum);
    }
  }
}

MIR_INLINE void passOfRadix(float* to, const float* from, const FourierPass& pass, int64_t radix) {
  const int64_t step = pass.length / radix;
  for (int64_t start = 0; start < step; start += pass.stride) {
    for (int64_t q = 0; q < pass.stride; ++q) {
      const auto get = [&](int64_t k) { return loadComplexes(from, start + q + k * step); };
      const auto put = [&](int64_t j, const Complexes& x) {
        const int64_t index = start * radix + j * pass.stride + q;
        storeComplexes(to, index, j == 0 ? x : x * pass.roots[j * start]);
      };
      butterfly(pass, radix, get, put);
    }
  }
}

__attribute__((flatten)) void fourierPass(float* to, const float* from, const FourierPass& given) {
  const FourierPass pass = given;
  if (pass.radix == 4) return passOfRadix(to, from, pass, 4);
  if (pass.radix == 2) return passOfRadix(to, from, pass, 2);
  passOfRadix(to, from, pass, pass.radix);
}

__attribute__((flatten)) void multiplySignals(float* signals, const Complex* factors,
                                              int64_t length) {
  for (int64_t i = 0; i < length; ++i)
    storeComplexes(signals, i, loadComplexes(signals, i) * factors[i]);
}

}  // namespace
}  // namespace mir::cpu
