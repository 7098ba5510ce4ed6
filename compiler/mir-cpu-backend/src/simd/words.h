#pragma once

// Multiplying 32-bit words of each kind. The instructions that only some CPUs of an instruction set
// have are written as assembly, so that the compiler can't use them anywhere else. Each stands
// beside its generic form.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

using Shorts = uint16_t __attribute__((vector_size(4 * kLanes)));

constexpr bool hasIntegerSums(Words words) { return words >= Words::ShortPairs; }

MIR_INLINE Bits unsignedBits(Floats x) { return reinterpret_cast<Bits>(x); }

// The lower or upper bfloat16 of each word.
MIR_INLINE Floats widened(Floats words, int half) {
  return reinterpret_cast<Floats>(half == 0 ? unsignedBits(words) << 16
                                            : unsignedBits(words) & 0xFFFF0000U);
}

// Part `index` of each word, of `bits` bits.
MIR_INLINE Ints signedPart(Floats words, int index, int bits) {
  return reinterpret_cast<Ints>(unsignedBits(words) << (32 - bits * (index + 1))) >> (32 - bits);
}

MIR_INLINE Ints productOfBytes(Floats a, Floats b, int index) {
  return (bitsOf(a) >> (8 * index) & 0xFF) * signedPart(b, index, 8);
}

// Adds the words as the integers of `Vector`.
template <class Vector>
MIR_INLINE Floats plus(Floats a, Floats b) {
  return reinterpret_cast<Floats>(reinterpret_cast<Vector>(a) + reinterpret_cast<Vector>(b));
}

// Each word is two int16, whose two products make one int32.
MIR_INLINE Floats multiplyShorts(Floats a, Floats b) {
#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
  Floats sums;
  asm("vpmaddwd %2, %1, %0" : "=v"(sums) : "v"(a), "v"(b));
  return sums;
#else
  return reinterpret_cast<Floats>(
      reinterpret_cast<Bits>(signedPart(a, 0, 16) * signedPart(b, 0, 16)) +
      reinterpret_cast<Bits>(signedPart(a, 1, 16) * signedPart(b, 1, 16)));
#endif
}

// Each word is four uint8 in a and four int8 in b, whose products make two int16. They must fit.
MIR_INLINE Floats multiplyBytes(Floats a, Floats b) {
#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
  Floats sums;
  asm("vpmaddubsw %2, %1, %0" : "=v"(sums) : "v"(a), "v"(b));
  return sums;
#else
  const auto low = reinterpret_cast<Bits>(productOfBytes(a, b, 0) + productOfBytes(a, b, 1));
  const auto high = reinterpret_cast<Bits>(productOfBytes(a, b, 2) + productOfBytes(a, b, 3));
  return reinterpret_cast<Floats>((low & 0xFFFF) | high << 16);
#endif
}

template <Words kWords>
MIR_INLINE Floats accumulated(Floats sum, Floats a, Floats b) {
  if constexpr (kWords == Words::ShortPairs) return plus<Bits>(sum, multiplyShorts(a, b));
  if constexpr (kWords == Words::ByteRuns) return plus<Shorts>(sum, multiplyBytes(a, b));
  if constexpr (kWords == Words::ByteQuads) {
    for (int i = 0; i < 4; ++i) sum = plus<Bits>(sum, fromBits(productOfBytes(a, b, i)));
    return sum;
  }
  if constexpr (kWords == Words::BrainPairs)
    return multiplyAdd(widened(a, 0), widened(b, 0),
                       multiplyAdd(widened(a, 1), widened(b, 1), sum));
  return multiplyAdd(a, b, sum);
}

// sum += a * b, in sum's own register. Given the choice, GCC rotates a tile's sums through the
// registers, regroups the integer ones, and spills some.
template <Words kWords>
MIR_INLINE void accumulate(Floats& sum, Floats a, Floats b) {
#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
  Floats held = sum;
  [[maybe_unused]] Floats product;
  if constexpr (kWords == Words::ShortPairs) {
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(held), "=&v"(product) : "v"(a), "v"(b));
  } else if constexpr (kWords == Words::ByteRuns) {
    asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+v"(held), "=&v"(product) : "v"(a), "v"(b));
  } else if constexpr (kWords == Words::ByteQuads && kLanes == 8) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(held) : "x"(a), "x"(b));
  } else if constexpr (kWords == Words::ByteQuads) {
    asm("vpdpbusd %2, %1, %0" : "+v"(held) : "v"(a), "v"(b));
  } else if constexpr (kWords == Words::BrainPairs) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(held) : "v"(a), "v"(b));
  } else {
    asm("vfmadd231ps %2, %1, %0" : "+v"(held) : "v"(a), "v"(b));
  }
  sum = held;
#else
  sum = accumulated<kWords>(sum, a, b);
#endif
}

}  // namespace
}  // namespace mir::cpu
