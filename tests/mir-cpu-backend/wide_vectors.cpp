// AVX-512's vector width and tile shapes in generic vectors, so that any machine can test them.

#define MIR_SIMD_LANES 16
#define MIR_SIMD_REGISTERS 32
// These vectors live in memory, so unrolling would only make this file slow to compile.
#define MIR_UNROLL
#include "simd/table.h"

namespace mir::cpu {
namespace {

bool always() { return true; }

// No instruction set has such a tile yet, but the code around a microkernel must follow any.
struct I16PairsInSmallTiles : I16Pairs {
  static constexpr const char* kName = "i16 pairs, in small tiles";
  static constexpr int kTileRows = 3;
  static constexpr int kPanelVectors = 1;
};

constexpr Microkernel kMicrokernels[] = {
    describe<Bf16Pairs>(always),      describe<F32ByBf16Pairs>(),        describe<F32ByF32>(),
    describe<ByteQuads>(always),      describe<ByteQuadsInRuns>(),       describe<I16Pairs>(),
    describe<I16PairsInSmallTiles>(), describe<SignedByteQuads>(always),
};

}  // namespace
}  // namespace mir::cpu

namespace mir::test {

const cpu::InstructionSet& wideVectors() {
  static constexpr cpu::InstructionSet kSet = cpu::makeInstructionSet("wide", cpu::kMicrokernels);
  return kSet;
}

}  // namespace mir::test
