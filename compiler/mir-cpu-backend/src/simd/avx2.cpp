#ifdef __x86_64__

#define MIR_SIMD_AVX2
#define MIR_SIMD_LANES 8
#define MIR_SIMD_REGISTERS 16
#include "simd/table.h"

const mir::cpu::Simd& mir::cpu::avx2Simd() {
  static constexpr Simd kSimd = makeTable("avx2");
  return kSimd;
}

#endif
