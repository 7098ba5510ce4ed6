#ifdef __x86_64__

#define MIR_SIMD_AVX512
#define MIR_SIMD_LANES 16
#define MIR_SIMD_REGISTERS 32
#include "simd/table.h"

const mir::cpu::Simd& mir::cpu::avx512Simd() {
  static constexpr Simd kSimd = makeTable("avx512");
  return kSimd;
}

#endif
