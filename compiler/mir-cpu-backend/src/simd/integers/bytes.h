#pragma once

// Moving between bytes and wider lanes.

#include "instruction_sets/integer_loops.h"
#include "simd/math.h"
#include "simd/microkernels/inner_loops.h"

namespace mir::cpu {
namespace {

using Bytes = uint8_t __attribute__((vector_size(kVectorBytes)));
using SignedBytes = int8_t __attribute__((vector_size(kVectorBytes)));
using SignedShorts = int16_t __attribute__((vector_size(kVectorBytes)));

template <class Vector>
MIR_INLINE Vector loadAs(const void* p) {
  return reinterpret_cast<Vector>(load(p));
}
MIR_INLINE Words asWords(auto vector) { return reinterpret_cast<Words>(vector); }

// One byte for each lane.
template <class Byte>
MIR_INLINE Ints loadWidened(const uint8_t* p) {
  [[maybe_unused]] constexpr bool kIsSigned = Byte(-1) < 0;
#if defined(MIR_SIMD_AVX512)
  const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(p));
  return reinterpret_cast<Ints>(kIsSigned ? _mm512_maskz_cvtepi8_epi32(0xFFFF, bytes)
                                          : _mm512_maskz_cvtepu8_epi32(0xFFFF, bytes));
#elif defined(MIR_SIMD_AVX2)
  const __m128i bytes = _mm_loadu_si64(p);
  return reinterpret_cast<Ints>(kIsSigned ? _mm256_cvtepi8_epi32(bytes)
                                          : _mm256_cvtepu8_epi32(bytes));
#else
  Ints lanes = {};
  MIR_UNROLL for (int lane = 0; lane < kLanes; ++lane) lanes[lane] =
      static_cast<Byte>(p[lane]);  // NOLINT(bugprone-signed-char-misuse)
  return lanes;
#endif
}

// Ties go to even. The floats must be below 2^22, and those far below 0 only stay so.
MIR_INLINE Ints nearestInts(Floats x) {
#if defined(MIR_SIMD_AVX512)
  return reinterpret_cast<Ints>(_mm512_maskz_cvtps_epi32(0xFFFF, x));
#elif defined(MIR_SIMD_AVX2)
  return reinterpret_cast<Ints>(_mm256_cvtps_epi32(x));
#else
  return bitsOf(larger(x, splat(INT16_MIN)) + kRounder) - bitsOf(splat(kRounder));
#endif
}

// The lanes of four vectors, plus the zero point, saturated to the bytes of one.
MIR_INLINE Bytes narrowed(const Ints (&x)[kBundle], SignedShorts zeroPoint) {
#if defined(MIR_SIMD_AVX512)
  const auto shortsOf = [&](int i) {
    const __m512i shorts =
        _mm512_packs_epi32(reinterpret_cast<__m512i>(x[i]), reinterpret_cast<__m512i>(x[i + 1]));
    return _mm512_adds_epi16(shorts, reinterpret_cast<__m512i>(zeroPoint));
  };
  const __m512i mixed = _mm512_packus_epi16(shortsOf(0), shortsOf(2));
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return reinterpret_cast<Bytes>(_mm512_maskz_permutexvar_epi32(0xFFFF, order, mixed));
#elif defined(MIR_SIMD_AVX2)
  const auto shortsOf = [&](int i) {
    const __m256i shorts =
        _mm256_packs_epi32(reinterpret_cast<__m256i>(x[i]), reinterpret_cast<__m256i>(x[i + 1]));
    return _mm256_adds_epi16(shorts, reinterpret_cast<__m256i>(zeroPoint));
  };
  const __m256i mixed = _mm256_packus_epi16(shortsOf(0), shortsOf(2));
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  return reinterpret_cast<Bytes>(_mm256_permutevar8x32_epi32(mixed, order));
#else
  int32_t lanes[kVectorBytes];
  __builtin_memcpy(lanes, x, sizeof lanes);
  uint8_t bytes[kVectorBytes];
  for (int i = 0; i < kVectorBytes; ++i) {
    const int32_t shifted = lanes[i] + zeroPoint[0];
    bytes[i] = static_cast<uint8_t>(shifted < 0 ? 0 : shifted);
  }
  return loadAs<Bytes>(bytes);
#endif
}

// A Requantization, in registers.
class Requantizer {
 public:
  MIR_INLINE explicit Requantizer(const Requantization& given)
      : high_(splat(given.high)),
        zeroPoint_(static_cast<int16_t>(given.zeroPoint) + SignedShorts{}),
        lowest_(static_cast<uint8_t>(nearestInts(smaller(high_, splat(given.low)))[0] +
                                     given.zeroPoint) +
                Bytes{}),
        flip_(given.flip + Bytes{}) {}

  // Stores the first `count` elements of these, which have had their factor.
  template <int kVectors>
  MIR_INLINE void store(void* to, const Floats (&x)[kVectors], int64_t count) const {
    Ints steps[kBundle];
    MIR_UNROLL for (int i = 0; i < kBundle; ++i) steps[i] =
        nearestInts(smaller(high_, x[i % kVectors]));
    const Bytes saturated = narrowed(steps, zeroPoint_);
    const Bytes bytes = (saturated < lowest_ ? lowest_ : saturated) ^ flip_;
    if (count == kVectors * kLanes) {
      __builtin_memcpy(to, &bytes, kVectors * kLanes);
    } else {
      for (int64_t i = 0; i < count; ++i) static_cast<uint8_t*>(to)[i] = bytes[i];
    }
  }

 private:
  Floats high_;
  SignedShorts zeroPoint_;
  Bytes lowest_;
  Bytes flip_;
};

// Calls `visit<vectors>(index, count)` for each whole bundle of a row, and then for what is left.
MIR_INLINE void forEachBundle(int64_t length, auto visit) {
  constexpr int64_t kStep = kBundle * kLanes;
  int64_t index = 0;
  for (; index + kStep <= length; index += kStep) visit.template operator()<kBundle>(index, kStep);
  if (index + 2 * kLanes <= length) {
    visit.template operator()<2>(index, 2 * kLanes);
    index += 2 * kLanes;
  }
  forEachVector(length - index, [&](int64_t more, int64_t count) {
    visit.template operator()<1>(index + more, count);
  });
}

__attribute__((flatten)) void quantizeToBytes(uint8_t* to, const float* from, int64_t length,
                                              float scale, const Requantization& given) {
  const Requantizer requantizer(given);
  // NaN becomes 0.
  const Floats stepsOfNaN = splat(static_cast<float>(given.flip - given.zeroPoint));
  forEachBundle(length, [&]<int kVectors>(int64_t index, int64_t count) {
    Floats steps[kVectors];
    MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
      const Floats x = loadSome(from + index + i * kLanes, lesser(count, kLanes)) / scale;
      steps[i] = isNaN(x) ? stepsOfNaN : x;
    }
    requantizer.store(to + index, steps, count);
  });
}

void flipSigns(uint8_t* to, const uint8_t* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i] ^ kSignBit;
}

void widenBytes(int16_t* __restrict to, const uint8_t* __restrict from, int64_t count,
                int zeroPoint) {
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<int16_t>(from[i] - zeroPoint);
}

int32_t sumOfBytes(const uint8_t* bytes, int64_t count) {
  Bits sums = {};
  int64_t i = 0;
#ifdef MIR_SIMD_X86
  for (; i + kVectorBytes <= count; i += kVectorBytes) {
    const Words pairs = multiplyBytes(load(bytes + i), asWords(1 + Bytes{}));
    sums += unsignedBits(widenPairs(pairs));
  }
#endif
  uint32_t total = 0;
  for (; i < count; ++i) total += bytes[i];
  for (int lane = 0; lane < kLanes; ++lane) total += sums[lane];
  return static_cast<int32_t>(total);
}

template <class Byte, class F>
void mapBytes(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    Byte* to = reinterpret_cast<Byte*>(out.data) + row * out.row;
    const Byte* a = reinterpret_cast<const Byte*>(in[0].data) + row * in[0].row;
    const Byte* b = reinterpret_cast<const Byte*>(in[1].data) + row * in[1].row;
    for (int64_t i = 0; i < columns; ++i) to[i] = static_cast<Byte>(F()(a[i], b[i]));
  }
}

template <class Byte>
MapFunction functionOfBytes(Function function) {
  const auto loop = []<class F>(F) -> MapFunction { return mapBytes<Byte, F>; };
  // clang-format off
  switch (function) {
    case Function::Add: return loop([](Byte a, Byte b) { return a + b; });
    case Function::Sub: return loop([](Byte a, Byte b) { return a - b; });
    case Function::And: return loop([](Byte a, Byte b) { return a & b; });
    case Function::Or: return loop([](Byte a, Byte b) { return a | b; });
    case Function::Xor: return loop([](Byte a, Byte b) { return a ^ b; });
    case Function::Min: return loop([](Byte a, Byte b) { return a < b ? a : b; });
    case Function::Max: return loop([](Byte a, Byte b) { return a < b ? b : a; });
    default: return nullptr;
  }
  // clang-format on
}

MapFunction byteFunction(Function function, bool isSigned) {
  return isSigned ? functionOfBytes<int8_t>(function) : functionOfBytes<uint8_t>(function);
}

}  // namespace
}  // namespace mir::cpu
