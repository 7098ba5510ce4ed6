#pragma once

// Functions that are computed in double, from Taylor's series, and so nearly always give the
// nearest float. Arguments outside the ordinary range go to the C library.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

using Doubles = double __attribute__((vector_size(kVectorBytes)));
using Longs = uint64_t __attribute__((vector_size(kVectorBytes)));
using HalfOfFloats = float __attribute__((vector_size(kVectorBytes / 2)));

constexpr double kLn2 = 0.6931471805599453;
// Adding this to a small double rounds it to an integer, which lands in the low bits.
constexpr double kDoubleRounder = 0x1.8p52;

union Halves {
  Floats whole;
  HalfOfFloats half[2];
};

// Applies `f` to each half of the arguments, as doubles.
MIR_INLINE Floats inDouble(auto f, auto... x) {
  Halves result;
  MIR_UNROLL for (int i = 0; i < 2; ++i) {
    const Doubles y = f(__builtin_convertvector(Halves{x}.half[i], Doubles)...);
    result.half[i] = __builtin_convertvector(y, HalfOfFloats);
  }
  return result.whole;
}

MIR_INLINE Doubles multiplyAdd(Doubles a, Doubles b, Doubles c) {
#if defined(MIR_SIMD_AVX512)
  return _mm512_fmadd_pd(a, b, c);
#elif defined(MIR_SIMD_AVX2)
  return _mm256_fmadd_pd(a, b, c);
#else
  return a * b + c;
#endif
}

// Highest power first.
MIR_INLINE Doubles series(Doubles x, double highest, auto... rest) {
  Doubles sum = highest - Doubles{};
  ((sum = multiplyAdd(sum, x, rest - Doubles{})), ...);
  return sum;
}

MIR_INLINE Floats withOddLanes(Floats y, Ints isOrdinary, auto ofLane) {
  if (allLanes(isOrdinary)) return y;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (isOrdinary[lane] == 0) y[lane] = ofLane(lane);
  }
  return y;
}

MIR_INLINE Ints isPositiveAndNormal(Floats x) { return (x >= 0x1p-126F) & (x < __builtin_inff()); }

// x is mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) of 1.
struct SplitFloats {
  explicit MIR_INLINE SplitFloats(Floats x) {
    constexpr uint32_t kHalfRootOfTwo = 0x3F3504F3;
    const auto bits = reinterpret_cast<Bits>(x);
    const Ints whole = reinterpret_cast<Ints>(bits - kHalfRootOfTwo) >> 23;
    mantissa = reinterpret_cast<Floats>(bits - (reinterpret_cast<Bits>(whole) << 23));
    exponent = __builtin_convertvector(whole, Floats);
  }

  Floats mantissa;
  Floats exponent;
};

// log(m) is 2 atanh((m - 1) / (m + 1)).
MIR_INLINE Doubles logOfParts(Doubles mantissa, Doubles exponent) {
  const Doubles s = (mantissa - 1) / (mantissa + 1);
  const Doubles ratio =
      series(s * s, 2.0 / 15, 2.0 / 13, 2.0 / 11, 2.0 / 9, 2.0 / 7, 2.0 / 5, 2.0 / 3, 2.0);
  return multiplyAdd(s, ratio, exponent * kLn2);
}

MIR_INLINE Floats logarithm(Floats x) {
  const SplitFloats parts(x);
  const Floats y = inDouble([](Doubles m, Doubles e) { return logOfParts(m, e); }, parts.mantissa,
                            parts.exponent);
  return withOddLanes(y, isPositiveAndNormal(x),
                      [&](int lane) { return static_cast<float>(__builtin_log(x[lane])); });
}

MIR_INLINE Floats power(Floats base, Floats exponent) {
  const SplitFloats parts(base);
  const auto raise = [](Doubles m, Doubles e, Doubles y) {
    const Doubles z = logOfParts(m, e) * y;
    const Doubles shifted = z * (1 / kLn2) + kDoubleRounder;
    const Doubles r = multiplyAdd(shifted - kDoubleRounder, -kLn2 - Doubles{}, z);
    const Doubles near = series(r, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720,
                                1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1.0, 1.0);
    return reinterpret_cast<Doubles>(reinterpret_cast<Longs>(near) +
                                     (reinterpret_cast<Longs>(shifted) << 52));
  };
  // The result's exponent then fits a double's.
  constexpr float kMostBits = 1000;
  const Ints isModest = magnitude(exponent) * (magnitude(parts.exponent) + 1) < kMostBits;
  const Floats y = inDouble(raise, parts.mantissa, parts.exponent, exponent);
  const Ints givesZero = (bitsOf(base) == 0) & (exponent > 0);
  return withOddLanes(givesZero ? Floats{} : y, (isPositiveAndNormal(base) & isModest) | givesZero,
                      [&](int lane) { return __builtin_powf(base[lane], exponent[lane]); });
}

// sin(x + halfTurns * pi)
MIR_INLINE Doubles shiftedSine(Doubles x, double halfTurns) {
  // Pi in two parts, the first short enough that its product with n is exact.
  constexpr double kPiHigh = 0x1.921FB54p1;
  constexpr double kPiLow = 0x1.10B4611A62633p-29;
  const Doubles shifted = (x * (1 / (kPiHigh + kPiLow)) + halfTurns) + kDoubleRounder;
  const Doubles n = (shifted - kDoubleRounder) - halfTurns;
  const Doubles r = (x - n * kPiHigh) - n * kPiLow;
  const Doubles near = r * series(r * r, -1.0 / 1307674368000, 1.0 / 6227020800, -1.0 / 39916800,
                                  1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6, 1.0);
  return reinterpret_cast<Doubles>(reinterpret_cast<Longs>(near) ^ reinterpret_cast<Longs>(shifted)
                                                                       << 63);
}

constexpr float kLargestAngle = 0x1p20F;

MIR_INLINE Floats sine(Floats x) {
  const Floats y = inDouble([](Doubles v) { return shiftedSine(v, 0); }, x);
  return withOddLanes(y, magnitude(x) < kLargestAngle,
                      [&](int lane) { return __builtin_sinf(x[lane]); });
}

MIR_INLINE Floats cosine(Floats x) {
  const Floats y = inDouble([](Doubles v) { return shiftedSine(v, 0.5); }, x);
  return withOddLanes(y, magnitude(x) < kLargestAngle,
                      [&](int lane) { return __builtin_cosf(x[lane]); });
}

}  // namespace
}  // namespace mir::cpu
