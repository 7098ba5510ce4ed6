// Generic 128-bit vectors, which the compiler turns into NEON or SSE2.

#define MIR_SIMD_LANES 4
#ifdef __aarch64__
#define MIR_SIMD_REGISTERS 32
#else
#define MIR_SIMD_REGISTERS 16
#endif
#include "simd/table.h"

const mir::cpu::Simd& mir::cpu::portableSimd() {
  static constexpr Simd kSimd = makeTable("portable");
  return kSimd;
}
