#pragma once

// The vector type of one instruction set. Arithmetic uses the compiler's vector extensions; the
// few operations that need an intrinsic are all here, each beside its generic form.

#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
#include <immintrin.h>
#endif

#include "instruction_sets/instruction_set.h"

#define MIR_INLINE inline __attribute__((always_inline))
#ifndef MIR_UNROLL
#define MIR_UNROLL _Pragma("GCC unroll 16")
#endif

namespace mir::cpu {
namespace {

constexpr int kLanes = MIR_SIMD_LANES;
constexpr int64_t kWordBytes = 4;
constexpr int64_t kVectorBytes = kLanes * kWordBytes;

using Floats = float __attribute__((vector_size(kVectorBytes)));
using Ints = int32_t __attribute__((vector_size(kVectorBytes)));
using Bits = uint32_t __attribute__((vector_size(kVectorBytes)));

MIR_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }

MIR_INLINE Floats splat(float x) { return x - Floats{}; }
MIR_INLINE Ints bitsOf(Floats x) { return reinterpret_cast<Ints>(x); }
MIR_INLINE Floats fromBits(Ints x) { return reinterpret_cast<Floats>(x); }

MIR_INLINE Floats load(const void* p) {
  Floats x;
  __builtin_memcpy(&x, p, sizeof x);
  return x;
}

MIR_INLINE void store(void* p, Floats x) { __builtin_memcpy(p, &x, sizeof x); }

// One word in every lane. It is moved as bits, because it may not be a float.
MIR_INLINE Floats loadSplat(const void* p) {
#if defined(MIR_SIMD_AVX2)
  return _mm256_broadcast_ss(static_cast<const float*>(p));
#else
  int32_t word = 0;
  __builtin_memcpy(&word, p, sizeof word);
  return fromBits(word - Ints{});
#endif
}

// All ones in the first `count` lanes.
MIR_INLINE Ints firstLanes(int64_t count) {
  Ints index = {};
  for (int lane = 0; lane < kLanes; ++lane) index[lane] = lane;
  return index < static_cast<int32_t>(count);
}

// These two touch only the first `count` words. The other lanes load as 0.
MIR_INLINE Floats loadFirst(const void* p, int64_t count) {
#if defined(MIR_SIMD_AVX512)
  return _mm512_maskz_loadu_ps(static_cast<__mmask16>((1U << count) - 1), p);
#elif defined(MIR_SIMD_AVX2)
  return _mm256_maskload_ps(static_cast<const float*>(p),
                            reinterpret_cast<__m256i>(firstLanes(count)));
#else
  Floats x = {};
  __builtin_memcpy(&x, p, count * kWordBytes);
  return x;
#endif
}

MIR_INLINE void storeFirst(void* p, Floats x, int64_t count) {
#if defined(MIR_SIMD_AVX512)
  _mm512_mask_storeu_ps(p, static_cast<__mmask16>((1U << count) - 1), x);
#elif defined(MIR_SIMD_AVX2)
  // AMD's masked store takes dozens of cycles.
  if (count == kLanes) return store(p, x);
  auto* to = static_cast<float*>(p);
  __m128 part = _mm256_castps256_ps128(x);
  if ((count & 4) != 0) {
    _mm_storeu_ps(to, part);
    part = _mm256_extractf128_ps(x, 1);
    to += 4;
  }
  if ((count & 2) != 0) {
    _mm_storeu_si64(to, _mm_castps_si128(part));
    part = _mm_movehl_ps(part, part);
    to += 2;
  }
  if ((count & 1) != 0) _mm_storeu_si32(to, _mm_castps_si128(part));
#else
  __builtin_memcpy(p, &x, count * kWordBytes);
#endif
}

// a * b + c
MIR_INLINE Floats multiplyAdd(Floats a, Floats b, Floats c) {
#if defined(MIR_SIMD_AVX512)
  return _mm512_fmadd_ps(a, b, c);
#elif defined(MIR_SIMD_AVX2)
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  for (int lane = 0; lane < kLanes; ++lane) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
  return c;
#else
  return a * b + c;
#endif
}

// Hides where a pointer or index came from, so that the compiler addresses through it as written
// and doesn't derive a further pointer, which it has no register for, from each use.
template <class T>
MIR_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// Has a vector computed here, and not later beside its use, where more registers would be live.
MIR_INLINE Floats pinned(Floats x) {
#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
  asm volatile("" : "+v"(x));
#endif
  return x;
}

// If either is NaN these give b, as the instructions do.
MIR_INLINE Floats larger(Floats a, Floats b) {
#if defined(MIR_SIMD_AVX512)
  return _mm512_maskz_max_ps(0xFFFF, a, b);
#elif defined(MIR_SIMD_AVX2)
  return _mm256_max_ps(a, b);
#else
  return a > b ? a : b;
#endif
}

MIR_INLINE Floats smaller(Floats a, Floats b) {
#if defined(MIR_SIMD_AVX512)
  return _mm512_maskz_min_ps(0xFFFF, a, b);
#elif defined(MIR_SIMD_AVX2)
  return _mm256_min_ps(a, b);
#else
  return a < b ? a : b;
#endif
}

MIR_INLINE Floats squareRoot(Floats x) {
#if defined(MIR_SIMD_AVX512)
  return _mm512_maskz_sqrt_ps(0xFFFF, x);
#elif defined(MIR_SIMD_AVX2)
  return _mm256_sqrt_ps(x);
#else
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
#endif
}

MIR_INLINE Ints isNaN(Floats x) { return x != x; }  // NOLINT(misc-redundant-expression)
MIR_INLINE Floats magnitude(Floats x) { return fromBits(bitsOf(x) & INT32_MAX); }
MIR_INLINE Floats withSignOf(Floats positive, Floats x) {
  return fromBits(bitsOf(positive) | (bitsOf(x) & INT32_MIN));
}

MIR_INLINE Floats roundToEven(Floats x) {
#if defined(MIR_SIMD_AVX512)
  return _mm512_maskz_roundscale_ps(0xFFFF, x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif defined(MIR_SIMD_AVX2)
  return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#else
  const Floats t = magnitude(x);
  return withSignOf(t < 0x1p23F ? (t + 0x1p23F) - 0x1p23F : t, x);
#endif
}

MIR_INLINE bool allLanes(Ints mask) {
#if defined(MIR_SIMD_AVX512)
  return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask)) == 0xFFFF;
#elif defined(MIR_SIMD_AVX2)
  return _mm256_movemask_ps(fromBits(mask)) == 0xFF;
#else
  int32_t all = -1;
  for (int lane = 0; lane < kLanes; ++lane) all &= mask[lane];
  return all != 0;
#endif
}

// Combines the lanes pairwise.
MIR_INLINE float foldLanes(Floats x, auto combine) {
  MIR_UNROLL for (int half = kLanes / 2; half > 0; half /= 2) {
    Floats swapped = {};
    MIR_UNROLL for (int lane = 0; lane < kLanes; ++lane) swapped[lane] = x[lane ^ half];
    x = combine(x, swapped);
  }
  return x[0];
}

MIR_INLINE float sumOfLanes(Floats x) {
  return foldLanes(x, [](Floats a, Floats b) { return a + b; });
}

// Calls `visit(index, count)` for each whole vector of a row, and then for the part that is left.
// Once inlined, the first `count` is a constant, and loadSome and storeSome lose their branch.
MIR_INLINE void forEachVector(int64_t length, auto visit) {
  int64_t index = 0;
  for (; index + kLanes <= length; index += kLanes) visit(index, kLanes);
  if (index < length) visit(index, length - index);
}

MIR_INLINE Floats loadSome(const void* p, int64_t count) {
  return count == kLanes ? load(p) : loadFirst(p, count);
}
MIR_INLINE void storeSome(void* p, Floats x, int64_t count) {
  if (count == kLanes) return store(p, x);
  storeFirst(p, x, count);
}

}  // namespace
}  // namespace mir::cpu
