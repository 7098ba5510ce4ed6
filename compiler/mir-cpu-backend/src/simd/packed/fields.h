#pragma once

// Reading a PackedPanel.

#include "simd/integers/bytes.h"

namespace mir::cpu {
namespace {

constexpr int kPackedColumns = kPackedVectors * kLanes;
template <int kBits>
constexpr int64_t kPackedStepBytes = kBits / 2 * kVectorBytes;

// Calls `visit<bits>()`.
MIR_INLINE void withBits(int64_t bits, auto visit) {
  if (bits == 2) return visit.template operator()<2>();
  if (bits == 4) return visit.template operator()<4>();
  visit.template operator()<8>();
}

MIR_INLINE Floats floatsOf(Ints x) { return __builtin_convertvector(x, Floats); }

// Each byte has the number of that vector of columns in its lowest bits, below those of others.
template <int kBits>
MIR_INLINE Bits fieldOf(const uint8_t* step, int vector) {
  constexpr int kFields = 8 / kBits;
  return loadAs<Bits>(step + vector / kFields * kVectorBytes) >> (vector % kFields * kBits);
}

// Hardware prefetchers stop at the end of each page.
template <int kBits>
MIR_INLINE void prefetchSteps(const uint8_t* step) {
  constexpr int kDistance = 2048;
  constexpr int kLine = 64;
  MIR_UNROLL for (int i = 0; i < kPackedStepBytes<kBits>; i += kLine) {
    __builtin_prefetch(step + kDistance + i);
  }
}

MIR_INLINE Floats scalesOf(const PackedPanel& panel, int64_t block, int vector) {
  return load(panel.scales + block * kPackedColumns + vector * kLanes);
}

MIR_INLINE Floats zerosOf(const PackedPanel& panel, int64_t block, int vector) {
  const int64_t index = block * kPackedColumns + vector * kLanes;
  if (panel.byteZeros != nullptr) return floatsOf(loadWidened<uint8_t>(panel.byteZeros + index));
  return panel.floatZeros != nullptr ? load(panel.floatZeros + index) : splat(panel.commonZero);
}

}  // namespace
}  // namespace mir::cpu
