#pragma once

// Transcendental functions. The polynomials are minimax fits, highest power first. NaN passes
// through each clamp because it is the second argument of larger and smaller.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

// Adding this to a float below 2^22 rounds it to an integer, which lands in the low bits.
constexpr float kRounder = 0x1.8p23F;
constexpr float kLog2E = 1.44269504F;

// Several vectors that go through a long function in step. One alone would wait for each result.
constexpr int kBundle = 4;
struct Bundle {
  Floats at[kBundle];
};

// Applies `f` to vectors, or to each place of bundles.
MIR_INLINE Floats each(auto f, Floats x, auto... more) { return f(x, more...); }
MIR_INLINE Bundle each(auto f, const Bundle& x, const auto&... more) {
  Bundle y;
  MIR_UNROLL for (int i = 0; i < kBundle; ++i) y.at[i] = f(x.at[i], more.at[i]...);
  return y;
}

MIR_INLINE Bundle loadBundle(const float* p) {
  Bundle x;
  MIR_UNROLL for (int i = 0; i < kBundle; ++i, p += kLanes) x.at[i] = load(p);
  return x;
}

MIR_INLINE void storeBundle(float* p, const Bundle& x) {
  MIR_UNROLL for (int i = 0; i < kBundle; ++i, p += kLanes) store(p, x.at[i]);
}

template <class V>
MIR_INLINE V polynomial(const V& x, float highest, auto... rest) {
  V sum = each([=](Floats) { return splat(highest); }, x);
  const auto step = [&](float c) {
    sum = each([=](Floats s, Floats v) { return multiplyAdd(s, v, splat(c)); }, sum, x);
  };
  (step(rest), ...);
  return sum;
}

// 2^n, for n in [-126, 127]; -127 gives 0.
MIR_INLINE Floats powerOfTwo(Ints n) {
  return reinterpret_cast<Floats>((reinterpret_cast<Bits>(n) + 127) << 23);
}

// 2^x for x in [-127, 0], to 1e-7 relative. Results below 2^-126.5 are 0.
template <class V>
MIR_INLINE V exp2InRange(const V& x) {
  // With the exponent's bias added as well, the low bits are those of a power of two.
  constexpr float kShift = kRounder + 127;
  const V shifted = each([](Floats v) { return v + kShift; }, x);
  const V fraction = each([](Floats v, Floats s) { return v - (s - kShift); }, x, shifted);
  return each(
      [](Floats near, Floats s) {
        return near * reinterpret_cast<Floats>(reinterpret_cast<Bits>(s) << 23);
      },
      polynomial(fraction, 0.00132647273F, 0.00967151299F, 0.0555073358F, 0.240222424F,
                 0.693147004F, 1.0F),
      shifted);
}

template <class V>
MIR_INLINE V exp2OfNonPositive(const V& x) {
  return exp2InRange(each([](Floats v) { return larger(splat(-127), v); }, x));
}

// exp(x - n ln 2), where `shifted` is the integer n plus kRounder.
template <class V>
MIR_INLINE V expOfRemainder(const V& x, const V& shifted) {
  const auto remainder = [](Floats v, Floats s) {
    const Floats n = s - kRounder;
    // ln 2 in two parts, the first short enough that its product with n is exact.
    return multiplyAdd(n, splat(2.12194440e-4F), multiplyAdd(n, splat(-0.693359375F), v));
  };
  return polynomial(each(remainder, x, shifted), 0.00138436467F, 0.00837416202F, 0.0416680016F,
                    0.166664317F, 0.49999994F, 1.0F, 1.0F);
}

MIR_INLINE Floats exponential(Floats x) {
  x = smaller(splat(89), larger(splat(-105), x));
  const Floats shifted = multiplyAdd(x, splat(kLog2E), splat(kRounder));
  const Floats near = expOfRemainder(x, shifted);
  // Two factors reach both the subnormals and infinity.
  const auto whole = reinterpret_cast<Ints>(reinterpret_cast<Bits>(shifted) -
                                            reinterpret_cast<Bits>(splat(kRounder)));
  return near * powerOfTwo(whole >> 1) * powerOfTwo(whole - (whole >> 1));
}

// exp(-|x|). Where that is a normal float, as it nearly always is, its exponent can be set
// directly.
template <class V>
MIR_INLINE V decay(const V& x) {
  const V t = each([](Floats v) { return -magnitude(v); }, x);
  Ints isNormal = ~Ints{};
  each([&](Floats v) { return fromBits(isNormal &= v > -87); }, t);
  if (!allLanes(isNormal)) return each([](Floats v) { return exponential(v); }, t);
  const V shifted =
      each([](Floats v) { return multiplyAdd(v, splat(kLog2E), splat(kRounder)); }, t);
  const auto scale = [](Floats near, Floats s) {
    return reinterpret_cast<Floats>(reinterpret_cast<Bits>(near) +
                                    (reinterpret_cast<Bits>(s) << 23));
  };
  return each(scale, expOfRemainder(t, shifted), shifted);
}

template <class V>
MIR_INLINE V sigmoid(const V& x) {
  return each(
      [](Floats v, Floats small) { return (bitsOf(v) < 0 ? small : splat(1)) / (small + 1); }, x,
      decay(x));
}

template <class V>
MIR_INLINE V silu(const V& x) {
  return each([](Floats v, Floats gate) { return v * gate; }, x, sigmoid(x));
}

MIR_INLINE Floats roundDown(Floats x) {
  const Floats nearest = roundToEven(x);
  return nearest > x ? nearest - 1 : nearest;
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
template <class V>
MIR_INLINE V gelu(const V& x) {
  const V t = each([](Floats v) { return magnitude(v); }, x);
  const V logOfTail =
      polynomial(t, 3.76077401e-06F, -1.10161554e-05F, -0.000568597694F, 0.00762921618F,
                 -0.0528815128F, -0.459085405F, -1.15111935F, -0.999999762F);
  return each(
      [](Floats v, Floats size, Floats fitted) {
        const Floats tail = fromBits(bitsOf(fitted) & (size < 6));
        return v * (bitsOf(v) < 0 ? tail : 1 - tail);
      },
      x, t, exp2InRange(logOfTail));
}

// 0.5 * (1 + tanh(u)) is sigmoid(2u).
template <class V>
MIR_INLINE V geluTanh(const V& x) {
  constexpr float kScale = 2 * 0.797884561F * kLog2E;
  const auto exponent = [](Floats v) {
    return magnitude(v) * polynomial(v * v, -kScale * 0.044715F, -kScale);
  };
  return each([](Floats v, Floats small) { return v * (v < 0 ? small : splat(1)) / (small + 1); },
              x, exp2OfNonPositive(each(exponent, x)));
}

MIR_INLINE Floats maximumOrNaN(Floats a, Floats b) { return isNaN(a) ? a : larger(a, b); }
MIR_INLINE Floats minimumOrNaN(Floats a, Floats b) { return isNaN(a) ? a : smaller(a, b); }

}  // namespace
}  // namespace mir::cpu
