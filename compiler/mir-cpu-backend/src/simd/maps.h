#pragma once

// Elementwise functions and conversions.

#include "simd/math.h"
#include "simd/precise_math.h"

namespace mir::cpu {
namespace {

// `F` takes and gives 32-bit vectors of any kind. A unary one may take bundles too.
template <class Vector, int kArity, class F>
__attribute__((flatten)) void mapPlane(const Plane& out, const Plane* in, int64_t rows,
                                       int64_t columns) {
  // Copies, because the stores could otherwise be thought to change them.
  const Plane to = out;
  Plane from[kArity];
  MIR_UNROLL for (int i = 0; i < kArity; ++i) from[i] = in[i];
  bool isOneRow = to.row == columns;
  MIR_UNROLL for (int i = 0; i < kArity; ++i) isOneRow &= from[i].row == from[i].column * columns;
  if (isOneRow) {
    columns *= rows;
    rows = 1;
  }
  const auto apply = [](const auto&... x) {
    return reinterpret_cast<Floats>(F()(reinterpret_cast<Vector>(x)...));
  };
  const auto applyTo = [&](const auto& x) {
    if constexpr (kArity == 1 && requires { F()(x[0]).at; }) {
      return F()(x[0]);
    } else if constexpr (kArity == 1) {
      return each(apply, x[0]);
    } else if constexpr (kArity == 2) {
      return each(apply, x[0], x[1]);
    } else {
      return each(apply, x[0], x[1], x[2]);
    }
  };

  for (int64_t row = 0; row < rows; ++row) {
    // An argument that is the same along the row is read from a bundle of copies.
    Bundle repeated[kArity];
    const float* next[kArity];
    MIR_UNROLL for (int i = 0; i < kArity; ++i) {
      next[i] = reinterpret_cast<const float*>(from[i].data) + row * from[i].row;
      if (from[i].column != 0 || columns == 0) continue;
      for (Floats& copy : repeated[i].at) copy = loadSplat(next[i]);
      next[i] = reinterpret_cast<const float*>(&repeated[i]);
    }
    float* target = reinterpret_cast<float*>(to.data) + row * to.row;
    constexpr int kStep = kBundle * kLanes;
    int64_t remaining = columns;
    for (; remaining >= kStep; remaining -= kStep, target += kStep) {
      Bundle x[kArity];
      MIR_UNROLL for (int i = 0; i < kArity; ++i) {
        x[i] = loadBundle(next[i]);
        next[i] += from[i].column * kStep;
      }
      storeBundle(target, applyTo(x));
    }
    forEachVector(remaining, [&](int64_t column, int64_t count) {
      Floats x[kArity];
      MIR_UNROLL for (int i = 0; i < kArity; ++i) x[i] = loadSome(next[i] + column, count);
      storeSome(target + column, applyTo(x), count);
    });
  }
}

template <class Vector, class F>
MapFunction unary(F /*function*/) {
  return mapPlane<Vector, 1, F>;
}

template <class Vector, class F>
MapFunction binary(F /*function*/) {
  return mapPlane<Vector, 2, F>;
}

// Functions that are spelled alike for floats and integers. A true comparison is -1.
template <class V>
MapFunction sharedFunction(Function function) {
  const auto choose = [](Ints condition, Ints yes, Ints no) { return condition != 0 ? yes : no; };
  if (function == Function::Select) return mapPlane<Ints, 3, decltype(choose)>;
  if (function == Function::Equal) return binary<V>([](V a, V b) { return -(a == b); });
  if (function == Function::Less) return binary<V>([](V a, V b) { return -(a < b); });
  if (function == Function::LessOrEqual) return binary<V>([](V a, V b) { return -(a <= b); });
  return nullptr;
}

MapFunction floatFunction(Function function) {
  using V = Floats;
  // clang-format off
  switch (function) {
    case Function::Neg: return unary<V>([](V x) { return -x; });
    case Function::Abs: return unary<V>([](V x) { return magnitude(x); });
    case Function::Relu: return unary<V>([](V x) { return larger(V{}, x); });
    case Function::Round: return unary<V>([](V x) { return roundToEven(x); });
    case Function::Floor: return unary<V>([](V x) { return roundDown(x); });
    case Function::Ceil: return unary<V>([](V x) { return -roundDown(-x); });
    case Function::Log: return unary<V>([](V x) { return logarithm(x); });
    case Function::Sin: return unary<V>([](V x) { return sine(x); });
    case Function::Cos: return unary<V>([](V x) { return cosine(x); });
    case Function::Pow: return binary<V>([](V a, V b) { return power(a, b); });
    case Function::Sqrt: return unary<V>([](V x) { return squareRoot(x); });
    case Function::Exp: return unary<V>([](V x) { return exponential(x); });
    case Function::Tanh: return unary<V>([](V x) { return hyperbolicTangent(x); });
    case Function::Erf: return unary<V>([](V x) { return errorFunction(x); });
    case Function::Sigmoid: return unary<V>([](const auto& x) { return sigmoid(x); });
    case Function::Silu: return unary<V>([](const auto& x) { return silu(x); });
    case Function::Gelu: return unary<V>([](const auto& x) { return gelu(x); });
    case Function::GeluTanh: return unary<V>([](const auto& x) { return geluTanh(x); });
    case Function::IsNaN: return unary<V>([](V x) { return -isNaN(x); });
    case Function::Add: return binary<V>([](V a, V b) { return a + b; });
    case Function::Sub: return binary<V>([](V a, V b) { return a - b; });
    case Function::Mul: return binary<V>([](V a, V b) { return a * b; });
    case Function::Div: return binary<V>([](V a, V b) { return a / b; });
    case Function::Min: return binary<V>([](V a, V b) { return minimumOrNaN(a, b); });
    case Function::Max: return binary<V>([](V a, V b) { return maximumOrNaN(a, b); });
    default: return sharedFunction<V>(function);
  }
  // clang-format on
}

MapFunction integerFunction(Function function) {
  // clang-format off
  switch (function) {
    case Function::Add: return binary<Bits>([](Bits a, Bits b) { return a + b; });
    case Function::Sub: return binary<Bits>([](Bits a, Bits b) { return a - b; });
    case Function::Mul: return binary<Bits>([](Bits a, Bits b) { return a * b; });
    case Function::And: return binary<Bits>([](Bits a, Bits b) { return a & b; });
    case Function::Or: return binary<Bits>([](Bits a, Bits b) { return a | b; });
    case Function::Xor: return binary<Bits>([](Bits a, Bits b) { return a ^ b; });
    case Function::Min: return binary<Ints>([](Ints a, Ints b) { return a < b ? a : b; });
    case Function::Max: return binary<Ints>([](Ints a, Ints b) { return a > b ? a : b; });
    default: return sharedFunction<Ints>(function);
  }
  // clang-format on
}

template <int kLowest, int kHighest>
struct Quantize {
  MIR_INLINE Ints operator()(Floats x, Floats scale, Floats zeroPoint) const {
    const Floats steps = roundToEven(x / scale) + zeroPoint;
    const Floats clamped = smaller(larger(steps, splat(kLowest)), splat(kHighest));
    const Ints result = __builtin_convertvector(clamped, Ints);
    // The clamp has made the lowest value of NaN.
    return kLowest == 0 ? result : result & ~isNaN(steps);
  }
};

MapFunction quantizeFunction(ElementType to) {
  if (to == ElementType::U8) return mapPlane<Floats, 3, Quantize<0, UINT8_MAX>>;
  if (to == ElementType::I8) return mapPlane<Floats, 3, Quantize<INT8_MIN, INT8_MAX>>;
  if (to == ElementType::U16) return mapPlane<Floats, 3, Quantize<0, UINT16_MAX>>;
  return mapPlane<Floats, 3, Quantize<INT16_MIN, INT16_MAX>>;
}

struct Dequantize {
  MIR_INLINE Floats operator()(Floats x, Floats scale, Floats zeroPoint) const {
    return (__builtin_convertvector(bitsOf(x), Floats) - zeroPoint) * scale;
  }
};

// Both column strides must be 1. The compiler vectorises the loop.
template <class From, class To>
void convertPlane(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const From* __restrict from = reinterpret_cast<const From*>(in->data) + row * in->row;
    To* __restrict to = reinterpret_cast<To*>(out.data) + row * out.row;
    for (int64_t i = 0; i < columns; ++i)
      to[i] = static_cast<To>(from[i]);  // NOLINT(bugprone-signed-char-misuse)
  }
}

#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
// The compiler's own loop would widen in two steps.
template <class Byte>
void widenToInts(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const Byte* from = reinterpret_cast<const Byte*>(in->data) + row * in->row;
    int32_t* to = reinterpret_cast<int32_t*>(out.data) + row * out.row;
    int64_t i = 0;
#pragma GCC unroll 4
    for (; i + 8 <= columns; i += 8) {
      const __m128i bytes = _mm_loadu_si64(from + i);
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + i),
                          Byte(-1) < 0 ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
    }
    for (; i < columns; ++i) to[i] = from[i];  // NOLINT(bugprone-signed-char-misuse)
  }
}

void widenHalves(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const uint16_t* from = reinterpret_cast<const uint16_t*>(in->data) + row * in->row;
    float* to = reinterpret_cast<float*>(out.data) + row * out.row;
    int64_t i = 0;
    for (; i + 8 <= columns; i += 8) {
      _mm256_storeu_ps(
          to + i, _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i))));
    }
    for (; i < columns; ++i) to[i] = _cvtsh_ss(from[i]);
  }
}

void narrowToHalves(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = reinterpret_cast<const float*>(in->data) + row * in->row;
    uint16_t* to = reinterpret_cast<uint16_t*>(out.data) + row * out.row;
    int64_t i = 0;
    for (; i + 8 <= columns; i += 8) {
      _mm_storeu_si128(reinterpret_cast<__m128i*>(to + i),
                       _mm256_cvtps_ph(_mm256_loadu_ps(from + i), 0));
    }
    for (; i < columns; ++i) to[i] = _mm_extract_epi16(_mm_cvtps_ph(_mm_set_ss(from[i]), 0), 0);
  }
}
#endif

// Rounds to nearest, and ties to even.
void narrowToBfloat16s(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* __restrict from = reinterpret_cast<const float*>(in->data) + row * in->row;
    uint16_t* __restrict to = reinterpret_cast<uint16_t*>(out.data) + row * out.row;
    for (int64_t i = 0; i < columns; ++i) {
      const auto bits = __builtin_bit_cast(uint32_t, from[i]);
      const bool isNumber = (bits & INT32_MAX) <= 0x7F800000;
      to[i] = isNumber ? (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 : 0x7FC0;
    }
  }
}

void widenBfloat16s(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const uint16_t* __restrict from = reinterpret_cast<const uint16_t*>(in->data) + row * in->row;
    float* __restrict to = reinterpret_cast<float*>(out.data) + row * out.row;
    for (int64_t i = 0; i < columns; ++i)
      to[i] = __builtin_bit_cast(float, uint32_t{from[i]} << 16);
  }
}

// Falls back to 64 bits, as Cast is defined, if some lane is NaN or beyond int32.
MIR_INLINE Ints truncated(Floats x) {
  if (allLanes(magnitude(x) < 0x1p31F)) return __builtin_convertvector(x, Ints);
  Ints result = {};
  for (int lane = 0; lane < kLanes; ++lane) {
    if (x[lane] >= 0x1p63F) result[lane] = -1;
    if (x[lane] >= -0x1p63F && x[lane] < 0x1p63F)
      result[lane] = static_cast<int32_t>(static_cast<int64_t>(x[lane]));
  }
  return result;
}

MapFunction conversion(ElementType from, ElementType to) {
  using enum ElementType;
#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
  if ((from == U8 || from == Bool) && to == I32) return widenToInts<uint8_t>;
  if (from == I8 && to == I32) return widenToInts<int8_t>;
  if (from == F16 && to == F32) return widenHalves;
  if (from == F32 && to == F16) return narrowToHalves;
#endif
  if (from == BF16 && to == F32) return widenBfloat16s;
  if (from == F32 && to == BF16) return narrowToBfloat16s;
  if (from == to && (to == F32 || to == I32)) return unary<Ints>([](Ints x) { return x; });
  if (from == F32 && to == I32) return unary<Floats>([](Floats x) { return truncated(x); });
  if (from == I32 && to == F32)
    return unary<Ints>([](Ints x) { return __builtin_convertvector(x, Floats); });
  if (from == I32 && (to == U8 || to == I8)) return convertPlane<int32_t, uint8_t>;
  if (from == I32 && to == Bool) return convertPlane<int32_t, bool>;
  if ((from == U8 || from == Bool) && to == I32) return convertPlane<uint8_t, int32_t>;
  if (from == I8 && to == I32) return convertPlane<int8_t, int32_t>;
  if (from == U8 && to == I16) return convertPlane<uint8_t, int16_t>;
  if (from == I8 && to == I16) return convertPlane<int8_t, int16_t>;
  return nullptr;
}

}  // namespace
}  // namespace mir::cpu
