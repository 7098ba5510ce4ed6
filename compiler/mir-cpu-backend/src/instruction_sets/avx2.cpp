#ifdef __x86_64__

#include <cpuid.h>

#define MIR_SIMD_AVX2
#define MIR_SIMD_LANES 8
#define MIR_SIMD_REGISTERS 16
#include "simd/table.h"

namespace mir::cpu {
namespace {

// Compilers' own tests have only lately learnt of it.
bool hasAvxVnni() {
  constexpr unsigned kAvxVnniBit = 1U << 4;
  unsigned eax = 0;
  unsigned ignored = 0;
  const bool hasLeaf = __get_cpuid_count(7, 1, &eax, &ignored, &ignored, &ignored) != 0;
  return hasLeaf && (eax & kAvxVnniBit) != 0;
}

constexpr Microkernel kMicrokernels[] = {
    describe<F32ByBf16Pairs>(),  describe<F32ByF32>(), describe<ByteQuads>(hasAvxVnni),
    describe<ByteQuadsInRuns>(), describe<I16Pairs>(),
};

}  // namespace

const InstructionSet& avx2InstructionSet() {
  static constexpr InstructionSet kSet = makeInstructionSet("avx2", kMicrokernels);
  return kSet;
}

}  // namespace mir::cpu

#endif
