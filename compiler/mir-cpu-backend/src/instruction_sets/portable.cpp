// Generic 128-bit vectors, which the compiler turns into NEON or SSE2.

#define MIR_SIMD_LANES 4
#ifdef __aarch64__
#include <sys/auxv.h>

#define MIR_SIMD_NEON
#define MIR_SIMD_REGISTERS 32
#else
#define MIR_SIMD_REGISTERS 16
#endif
#include "simd/table.h"

namespace mir::cpu {
namespace {

#ifdef MIR_SIMD_NEON
bool hasDotProduct() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#endif

constexpr Microkernel kMicrokernels[] = {
    describe<F32ByBf16Pairs>(),
    describe<F32ByF32>(),
#ifdef MIR_SIMD_NEON
    describe<SignedByteQuads>(hasDotProduct),
#endif
    describe<I16Pairs>(),
};

}  // namespace

const InstructionSet& portableInstructionSet() {
  static constexpr InstructionSet kSet = makeInstructionSet("portable", kMicrokernels);
  return kSet;
}

}  // namespace mir::cpu
