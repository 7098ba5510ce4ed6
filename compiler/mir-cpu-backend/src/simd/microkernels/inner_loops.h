#pragma once

// What one microkernel does differently from another: how it multiplies a 32-bit word of a, which
// is in every lane, by a vector of words of b. tiles.h writes the loops around that.
//
// The multiplications are assembly, each beside its generic form. That keeps the compiler from
// using elsewhere an instruction that only some CPUs of the set have. It also keeps each sum in its
// own register: given the choice, GCC rotates a tile's sums through the registers, and spills some.

#include "instruction_sets/microkernel.h"
#include "simd/vector.h"

#if defined(MIR_SIMD_AVX2) || defined(MIR_SIMD_AVX512)
#define MIR_SIMD_X86
#endif

namespace mir::cpu {
namespace {

// A register of 32-bit words, whatever they hold.
using Words = Floats;
using Shorts = uint16_t __attribute__((vector_size(kVectorBytes)));

MIR_INLINE Bits unsignedBits(Words x) { return reinterpret_cast<Bits>(x); }

// Adds the words as the integers of `Vector`.
template <class Vector>
MIR_INLINE Words plus(Words a, Words b) {
  return reinterpret_cast<Words>(reinterpret_cast<Vector>(a) + reinterpret_cast<Vector>(b));
}

// The lower or upper bfloat16 of each word.
MIR_INLINE Floats widenBf16(Words words, int half) {
  const Bits bits = half == 0 ? unsignedBits(words) << 16 : unsignedBits(words) & 0xFFFF0000U;
  return reinterpret_cast<Floats>(bits);
}

// Part `index` of each word, of `bits` bits.
MIR_INLINE Ints signedPart(Words words, int index, int bits) {
  const Bits atTop = unsignedBits(words) << (32 - bits * (index + 1));
  return reinterpret_cast<Ints>(atTop) >> (32 - bits);
}

// Of byte `index` of each word, which is unsigned in a and signed in b.
MIR_INLINE Ints productOfBytes(Words a, Words b, int index) {
  const Ints left = bitsOf(a) >> (8 * index) & 0xFF;
  return left * signedPart(b, index, 8);
}

// Each word is two int16, whose two products make one int32.
MIR_INLINE Words multiplyShorts(Words a, Words b) {
#ifdef MIR_SIMD_X86
  Words sums;
  asm("vpmaddwd %2, %1, %0" : "=v"(sums) : "v"(a), "v"(b));
  return sums;
#elif defined(MIR_SIMD_NEON)
  Words sums;
  Words upper;
  asm("smull %0.4s, %2.4h, %3.4h; smull2 %1.4s, %2.8h, %3.8h; addp %0.4s, %0.4s, %1.4s"
      : "=&w"(sums), "=&w"(upper)
      : "w"(a), "w"(b));
  return sums;
#else
  const Ints low = signedPart(a, 0, 16) * signedPart(b, 0, 16);
  const Ints high = signedPart(a, 1, 16) * signedPart(b, 1, 16);
  return plus<Bits>(fromBits(low), fromBits(high));
#endif
}

// Each word is four uint8 in a and four int8 in b, whose products make two int16. They must fit.
MIR_INLINE Words multiplyBytes(Words a, Words b) {
#ifdef MIR_SIMD_X86
  Words sums;
  asm("vpmaddubsw %2, %1, %0" : "=v"(sums) : "v"(a), "v"(b));
  return sums;
#else
  const auto low = reinterpret_cast<Bits>(productOfBytes(a, b, 0) + productOfBytes(a, b, 1));
  const auto high = reinterpret_cast<Bits>(productOfBytes(a, b, 2) + productOfBytes(a, b, 3));
  return reinterpret_cast<Words>((low & 0xFFFF) | high << 16);
#endif
}

constexpr Ints kPairsOfOnes = 0x10001 - Ints{};

// The sum of the two int16 of each word.
MIR_INLINE Words widenPairs(Words pairs) { return multiplyShorts(pairs, fromBits(kPairsOfOnes)); }

// An inner loop derives from this, and gives:
//
//   kName, kLeft, kRight, kSums, kDepthStep, kPacking   As in Microkernel. A step of b is one word.
//   multiplyAdd(sum, a, b)                              The sum after one word of a.
struct InnerLoop {
  // Six rows of sums, one row of b and one word of a fill the registers. a is read where it lies,
  // and six row pointers are as many as x86 can spare.
  static constexpr int kTileRows = 6;
  static constexpr int kPanelVectors = MIR_SIMD_REGISTERS / 8;
  // The steps in each trip of the loop.
  static constexpr int kUnroll = 4;
  static constexpr bool kFlushesSubnormals = false;

  // If a is wider than b, each step has several words of a, and `partOf` gives what meets each.
  static constexpr int kLeftWords = 1;
  static MIR_INLINE Words partOf(Words b, int /*part*/) { return b; }
};

struct F32ByF32 : InnerLoop {
  static constexpr const char* kName = "f32";
  static constexpr ElementType kLeft = ElementType::F32;
  static constexpr ElementType kRight = ElementType::F32;
  static constexpr ElementType kSums = ElementType::F32;
  static constexpr int kDepthStep = 1;
  static constexpr Packing kPacking = Packing::Optional;

  static MIR_INLINE Words multiplyAdd(Words sum, Words a, Words b) {
#ifdef MIR_SIMD_X86
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return cpu::multiplyAdd(a, b, sum);
#endif
  }
};

// bfloat16 weights, widened in registers.
struct F32ByBf16Pairs : F32ByF32 {
  static constexpr const char* kName = "f32 by bf16 pairs";
  static constexpr ElementType kRight = ElementType::BF16;
  static constexpr int kDepthStep = 2;
  static constexpr Packing kPacking = Packing::AheadOfTime;
  static constexpr int kUnroll = 2;

  static constexpr int kLeftWords = 2;
  static MIR_INLINE Words partOf(Words b, int part) { return widenBf16(b, part); }
};

struct Bf16Pairs : InnerLoop {
  static constexpr const char* kName = "bf16 pairs";
  static constexpr ElementType kLeft = ElementType::BF16;
  static constexpr ElementType kRight = ElementType::BF16;
  static constexpr ElementType kSums = ElementType::F32;
  static constexpr int kDepthStep = 2;
  static constexpr Packing kPacking = Packing::AheadOfTime;
  static constexpr bool kFlushesSubnormals = true;

  static MIR_INLINE Words multiplyAdd(Words sum, Words a, Words b) {
#ifdef MIR_SIMD_X86
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    sum = cpu::multiplyAdd(widenBf16(a, 1), widenBf16(b, 1), sum);
    return cpu::multiplyAdd(widenBf16(a, 0), widenBf16(b, 0), sum);
#endif
  }
};

struct I16Pairs : InnerLoop {
  static constexpr const char* kName = "i16 pairs";
  static constexpr ElementType kLeft = ElementType::I16;
  static constexpr ElementType kRight = ElementType::I16;
  static constexpr ElementType kSums = ElementType::I32;
  static constexpr int kDepthStep = 2;
  static constexpr Packing kPacking = Packing::Required;

  static MIR_INLINE Words multiplyAdd(Words sum, Words a, Words b) {
#ifdef MIR_SIMD_X86
    Words product;
    asm("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0" : "+v"(sum), "=&v"(product) : "v"(a), "v"(b));
    return sum;
#else
    return plus<Bits>(sum, multiplyShorts(a, b));
#endif
  }
};

struct ByteQuads : InnerLoop {
  static constexpr const char* kName = "u8 by i8 quads";
  static constexpr ElementType kLeft = ElementType::U8;
  static constexpr ElementType kRight = ElementType::I8;
  static constexpr ElementType kSums = ElementType::I32;
  static constexpr int kDepthStep = 4;
  static constexpr Packing kPacking = Packing::Required;

  static MIR_INLINE Words multiplyAdd(Words sum, Words a, Words b) {
#if defined(MIR_SIMD_AVX512)
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
#elif defined(MIR_SIMD_AVX2)
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
#else
    for (int i = 0; i < kDepthStep; ++i) sum = plus<Bits>(sum, fromBits(productOfBytes(a, b, i)));
#endif
    return sum;
  }
};

// Without a four-way dot product, bytes are multiplied fastest in 16-bit sums. The tile widens
// those at the end of each run.
struct ByteQuadsInRuns : ByteQuads {
  static constexpr const char* kName = "u8 by i8 quads, in 16-bit runs";
  static constexpr Packing kPacking = Packing::ByteRuns;

  static MIR_INLINE Words multiplyAdd(Words sum, Words a, Words b) {
#ifdef MIR_SIMD_X86
    Words product;
    asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+v"(sum), "=&v"(product) : "v"(a), "v"(b));
    return sum;
#else
    return plus<Shorts>(sum, multiplyBytes(a, b));
#endif
  }

  // A run of one step, straight into 32-bit sums. There is no register for the ones.
  static MIR_INLINE Words multiplyAddWidely(Words sum, Words a, Words b) {
#ifdef MIR_SIMD_X86
    Words product;
    asm("vpmaddubsw %3, %2, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
        : "+v"(sum), "=&v"(product)
        : "v"(a), "v"(b), "m"(kPairsOfOnes));
    return sum;
#else
    return plus<Bits>(sum, widenPairs(multiplyBytes(a, b)));
#endif
  }
};

// Arm's dot product takes two operands of one sign.
struct SignedByteQuads : ByteQuads {
  static constexpr const char* kName = "i8 quads";
  static constexpr ElementType kLeft = ElementType::I8;

  static MIR_INLINE Words multiplyAdd(Words sum, Words a, Words b) {
#ifdef MIR_SIMD_NEON
    asm(".arch armv8.2-a+dotprod; sdot %0.4s, %1.16b, %2.16b" : "+w"(sum) : "w"(a), "w"(b));
#else
    for (int i = 0; i < kDepthStep; ++i)
      sum = plus<Bits>(sum, fromBits(signedPart(a, i, 8) * signedPart(b, i, 8)));
#endif
    return sum;
  }
};

}  // namespace
}  // namespace mir::cpu
