#ifdef __x86_64__

#define MIR_SIMD_AVX512
#define MIR_SIMD_LANES 16
#define MIR_SIMD_REGISTERS 32
#include "simd/table.h"

namespace mir::cpu {
namespace {

bool hasBf16() { return __builtin_cpu_supports("avx512bf16"); }
bool hasVnni() { return __builtin_cpu_supports("avx512vnni"); }

constexpr Microkernel kMicrokernels[] = {
    describe<Bf16Pairs>(hasBf16), describe<F32ByBf16Pairs>(),  describe<F32ByF32>(),
    describe<ByteQuads>(hasVnni), describe<ByteQuadsInRuns>(), describe<I16Pairs>(),
};

}  // namespace

const InstructionSet& avx512InstructionSet() {
  static constexpr InstructionSet kSet = makeInstructionSet("avx512", kMicrokernels);
  return kSet;
}

}  // namespace mir::cpu

#endif
