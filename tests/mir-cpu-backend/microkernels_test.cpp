#include "gemm/choice.h"
#include "mir-cpu-backend/cpu_test.h"

namespace mir::test {
namespace {

using enum ElementType;

// The operands of a model whose product the microkernel can do.
cpu::ProductTypes typesFor(const cpu::Microkernel& microkernel) {
  if (isFloat(microkernel.sums)) return {microkernel.right, microkernel.right, F32, true};
  const auto asByte = [](ElementType type) { return bitsOf(type) == 8 ? type : I8; };
  return {asByte(microkernel.left), asByte(microkernel.right), I32, true};
}

// Each runs alone, so this covers a new one as soon as it is listed.
TEST(CpuMicrokernels, EachMultipliesAtEveryEdgeOfItsTile) {
  for (const cpu::Target& target : cpuTargets()) {
    for (const cpu::Microkernel* microkernel : target.microkernels) {
      // Only the integer layers use it, and their tests try each microkernel alone too.
      if (microkernel->packing == cpu::Packing::ByteRuns) continue;
      SCOPED_TRACE(fmt::format("{}: {}", target.isa->name, microkernel->name));
      const cpu::Target alone = {target.isa, {microkernel}};
      const cpu::ProductTypes types = typesFor(*microkernel);
      const bool mayRound = microkernel->flushesSubnormals;
      ASSERT_EQ(cpu::microkernelsFor(cpu::Machine(alone, 1, mayRound), types).size(), 1);

      std::vector<Bindings> rows;
      const int64_t tile = microkernel->tileRows;
      for (const int64_t m : {int64_t{1}, int64_t{2}, tile, 2 * tile + 1})
        rows.push_back(sizes({{"m", m}}));
      const int64_t step = microkernel->depthStep;
      const int64_t panel = microkernel->panelWidth;
      const auto backend = cpu::createBackend(alone, 2, mayRound);
      for (const auto& [depth, columns] : {std::pair(step, panel), {9 * step + 1, 9 * panel + 3}}) {
        const std::string text =
            fmt::format("input %x: {}[m, {}]\n%y = FullyConnected %x, random {}[{}, {}]",
                        nameOf(types.a), depth, nameOf(types.b), depth, columns);
        expectBackendAgrees(backend, text, rows);
      }
    }
  }
}

std::string chosenFor(const cpu::ProductTypes& types, bool roundsToBf16 = false) {
  const cpu::Machine machine(cpu::targetFor(wideVectors(), true), 1, roundsToBf16);
  const std::vector<const cpu::Microkernel*> suitable = cpu::microkernelsFor(machine, types);
  return suitable.empty() ? "none" : suitable[0]->name;
}

TEST(CpuMicrokernels, NoneLosesPrecisionUnlessThatWasAskedFor) {
  EXPECT_EQ(chosenFor({F32, F32, F32, true}), "f32");
  EXPECT_EQ(chosenFor({BF16, BF16, F32, true}), "f32 by bf16 pairs");
  EXPECT_EQ(chosenFor({F32, F32, F32, true}, true), "bf16 pairs");
  EXPECT_EQ(chosenFor({F32, F32, F32, false}, true), "f32");
  EXPECT_EQ(chosenFor({F16, F16, F32, true}, true), "f32");
  EXPECT_EQ(chosenFor({U8, I8, I32}), "u8 by i8 quads");
  EXPECT_EQ(chosenFor({I8, I8, I32}), "i16 pairs");
  EXPECT_EQ(chosenFor({I16, I16, I16}), "none");
  EXPECT_EQ(chosenFor({F64, F64, F64}), "none");
}

}  // namespace
}  // namespace mir::test
