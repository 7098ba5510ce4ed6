#pragma once

// Transcendental functions. The polynomials are minimax fits, highest power first. NaN passes
// through each clamp because it is the second argument of larger and smaller.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

// Adding this to a float below 2^22 rounds it to an integer, which lands in the low bits.
constexpr float kRounder = 0x1.8p23F;
constexpr float kLog2E = 1.44269504F;

MIR_INLINE Floats polynomial(Floats x, float highest, auto... rest) {
  Floats sum = splat(highest);
  ((sum = multiplyAdd(sum, x, splat(rest))), ...);
  return sum;
}

// 2^n, for n in [-126, 127]; -127 gives 0.
MIR_INLINE Floats powerOfTwo(Ints n) {
  return reinterpret_cast<Floats>((reinterpret_cast<Bits>(n) + 127) << 23);
}

// 2^x for x <= 0, to 1e-7 relative. Results below 2^-126.5 are 0.
MIR_INLINE Floats exp2OfNonPositive(Floats x) {
  x = larger(splat(-127), x);
  const Floats shifted = x + kRounder;
  const Floats fraction = x - (shifted - kRounder);
  return powerOfTwo(bitsOf(shifted)) * polynomial(fraction, 0.00132647273F, 0.00967151299F,
                                                  0.0555073358F, 0.240222424F, 0.693147004F, 1.0F);
}

MIR_INLINE Floats exponential(Floats x) {
  x = smaller(splat(89), larger(splat(-105), x));
  const Floats shifted = multiplyAdd(x, splat(kLog2E), splat(kRounder));
  const Floats n = shifted - kRounder;
  // ln 2 in two parts, the first short enough that its product with n is exact.
  const Floats r = multiplyAdd(n, splat(2.12194440e-4F), multiplyAdd(n, splat(-0.693359375F), x));
  const Floats near = polynomial(r, 0.00138436467F, 0.00837416202F, 0.0416680016F, 0.166664317F,
                                 0.49999994F, 1.0F, 1.0F);
  // Two factors reach both the subnormals and infinity.
  const auto whole = reinterpret_cast<Ints>(reinterpret_cast<Bits>(shifted) -
                                            reinterpret_cast<Bits>(splat(kRounder)));
  return near * powerOfTwo(whole >> 1) * powerOfTwo(whole - (whole >> 1));
}

MIR_INLINE Floats sigmoid(Floats x) {
  const Floats small = exponential(-magnitude(x));
  return (x < 0 ? small : splat(1)) / (small + 1);
}

MIR_INLINE Floats hyperbolicTangent(Floats x) {
  const Floats t = magnitude(x);
  const Floats near = t * polynomial(t * t, -0.0056724255F, 0.020603152F, -0.0537252314F,
                                     0.133311853F, -0.333332628F, 1.0F);
  const Floats small = exp2OfNonPositive(t * (-2 * kLog2E));
  return withSignOf(t < 0.625F ? near : (1 - small) / (1 + small), x);
}

MIR_INLINE Floats errorFunction(Floats x) {
  const Floats t = smaller(splat(4), magnitude(x));
  const Floats near = t * polynomial(t * t, 7.88912294e-05F, -0.000802084222F, 0.00518953567F,
                                     -0.0268544443F, 0.112836003F, -0.37612626F, 1.12837911F);
  const Floats logOfRest = polynomial(t, 0.000240468507F, -0.00398269296F, 0.0304602534F,
                                      -0.146635637F, -0.923010647F, -1.62466562F, -0.000822903705F);
  return withSignOf(t < 1 ? near : 1 - exp2OfNonPositive(logOfRest), x);
}

// x * Phi(x), from one fit to log2 of the normal distribution's tail. It errs by at most 1e-7 plus
// rounding, no more than 0.5 * x * (1 + erf) does in float32.
MIR_INLINE Floats gelu(Floats x) {
  const Floats t = magnitude(x);
  const Floats logOfTail =
      polynomial(t, 3.76077401e-06F, -1.10161554e-05F, -0.000568597694F, 0.00762921618F,
                 -0.0528815128F, -0.459085405F, -1.15111935F, -0.999999762F);
  const Floats tail = fromBits(bitsOf(exp2OfNonPositive(logOfTail)) & (t < 6));
  return x * (x < 0 ? tail : 1 - tail);
}

// 0.5 * (1 + tanh(u)) is sigmoid(2u).
MIR_INLINE Floats geluTanh(Floats x) {
  constexpr float kScale = 2 * 0.797884561F * kLog2E;
  const Floats small =
      exp2OfNonPositive(magnitude(x) * polynomial(x * x, -kScale * 0.044715F, -kScale));
  return x * (x < 0 ? small : splat(1)) / (small + 1);
}

MIR_INLINE Floats roundToEven(Floats x) {
  const Floats t = magnitude(x);
  return withSignOf(t < 0x1p23F ? (t + 0x1p23F) - 0x1p23F : t, x);
}

MIR_INLINE Floats maximumOrNaN(Floats a, Floats b) { return isNaN(a) ? a : larger(a, b); }
MIR_INLINE Floats minimumOrNaN(Floats a, Floats b) { return isNaN(a) ? a : smaller(a, b); }

}  // namespace
}  // namespace mir::cpu
