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

// Ties go to even. The floats must be small.
MIR_INLINE Ints nearestInts(Floats x) {
#if defined(MIR_SIMD_AVX512)
  return reinterpret_cast<Ints>(_mm512_maskz_cvtps_epi32(0xFFFF, x));
#elif defined(MIR_SIMD_AVX2)
  return reinterpret_cast<Ints>(_mm256_cvtps_epi32(x));
#else
  return bitsOf(x + kRounder) - bitsOf(splat(kRounder));
#endif
}

// The lanes of four vectors, which must lie in [0, 255], as the bytes of one.
MIR_INLINE Bytes narrowed(const Ints (&x)[kBundle]) {
#if defined(MIR_SIMD_AVX512)
  const auto at = [&](int i) { return reinterpret_cast<__m512i>(x[i]); };
  const __m512i mixed =
      _mm512_packus_epi16(_mm512_packs_epi32(at(0), at(1)), _mm512_packs_epi32(at(2), at(3)));
  const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  return reinterpret_cast<Bytes>(_mm512_maskz_permutexvar_epi32(0xFFFF, order, mixed));
#elif defined(MIR_SIMD_AVX2)
  const auto at = [&](int i) { return reinterpret_cast<__m256i>(x[i]); };
  const __m256i mixed =
      _mm256_packus_epi16(_mm256_packs_epi32(at(0), at(1)), _mm256_packs_epi32(at(2), at(3)));
  const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
  return reinterpret_cast<Bytes>(_mm256_permutevar8x32_epi32(mixed, order));
#else
  int32_t lanes[kVectorBytes];
  __builtin_memcpy(lanes, x, sizeof lanes);
  uint8_t bytes[kVectorBytes];
  for (int i = 0; i < kVectorBytes; ++i) bytes[i] = static_cast<uint8_t>(lanes[i]);
  return loadAs<Bytes>(bytes);
#endif
}

// A Requantization, in registers.
class Requantizer {
 public:
  MIR_INLINE explicit Requantizer(const Requantization& given)
      : low_(splat(given.low)),
        high_(splat(given.high)),
        zeroPoint_(given.zeroPoint - Ints{}),
        flip_(given.flip - Bytes{}) {}

  MIR_INLINE Floats clamped(Floats x) const { return smaller(high_, larger(low_, x)); }

  // Stores the first `count` elements of a bundle or of one vector, which has had its factor.
  template <int kVectors>
  MIR_INLINE void store(void* to, const Floats (&x)[kVectors], int64_t count) const {
    Ints steps[kBundle];
    MIR_UNROLL for (int i = 0; i < kBundle; ++i) {
      steps[i] = nearestInts(clamped(x[i % kVectors])) + zeroPoint_;
    }
    const Bytes bytes = narrowed(steps) ^ flip_;
    if (count == kVectors * kLanes) {
      __builtin_memcpy(to, &bytes, kVectors * kLanes);
    } else {
      for (int64_t i = 0; i < count; ++i) static_cast<uint8_t*>(to)[i] = bytes[i];
    }
  }

 private:
  Floats low_;
  Floats high_;
  Ints zeroPoint_;
  Bytes flip_;
};

// Calls `visit<vectors>(index, count)` for each whole bundle of a row, and then for each vector.
MIR_INLINE void forEachBundle(int64_t length, auto visit) {
  constexpr int64_t kStep = kBundle * kLanes;
  int64_t index = 0;
  for (; index + kStep <= length; index += kStep) visit.template operator()<kBundle>(index, kStep);
  for (; index + kLanes <= length; index += kLanes) visit.template operator()<1>(index, kLanes);
  if (index < length) visit.template operator()<1>(index, length - index);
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

template <class Byte>
void largerBytes(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    Byte* to = reinterpret_cast<Byte*>(out.data) + row * out.row;
    const Byte* a = reinterpret_cast<const Byte*>(in[0].data) + row * in[0].row;
    const Byte* b = reinterpret_cast<const Byte*>(in[1].data) + row * in[1].row;
    for (int64_t i = 0; i < columns; ++i) to[i] = a[i] < b[i] ? b[i] : a[i];
  }
}

}  // namespace
}  // namespace mir::cpu
