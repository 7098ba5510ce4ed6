#include "gemm/choice.h"

#include "mir/support/format.h"

namespace mir::cpu {
namespace {

using enum ElementType;

// Whether `wide` holds every value of `type`.
bool holdsExactly(ElementType wide, ElementType type) {
  if (wide == F32) return type == F32 || type == F16 || type == BF16;
  if (wide == I16) return type == I16 || type == I8 || type == U8;
  return wide == type;
}

bool suits(const Microkernel& microkernel, const ProductTypes& types, bool roundsToBf16) {
  if (microkernel.sums != types.sums || microkernel.packing == Packing::ByteRuns) return false;
  if (microkernel.packing == Packing::AheadOfTime && !types.isRightConstant) return false;
  const bool mayRound = roundsToBf16 && types.isRightConstant;
  // So even a bfloat16 model must ask for such a microkernel.
  if (microkernel.flushesSubnormals && !mayRound) return false;
  const auto accepts = [&](ElementType read, ElementType given) {
    return holdsExactly(read, given) || (mayRound && read == BF16 && given == F32);
  };
  return accepts(microkernel.left, types.a) && accepts(microkernel.right, types.b);
}

}  // namespace

std::vector<const Microkernel*> microkernelsFor(const Machine& machine, const ProductTypes& types) {
  std::vector<const Microkernel*> suitable;
  for (const Microkernel* microkernel : machine.microkernels) {
    if (suits(*microkernel, types, machine.roundsToBf16)) suitable.push_back(microkernel);
  }
  return suitable;
}

const Microkernel& microkernelForFloats(const Machine& machine, ElementType a, ElementType b,
                                        bool isRightConstant) {
  return *microkernelsFor(machine, {a, b, F32, isRightConstant}).at(0);
}

const Microkernel& plainMicrokernel(const Machine& machine) {
  for (const Microkernel* microkernel : machine.microkernels) {
    if (microkernel->packing == Packing::Optional) return *microkernel;
  }
  fail("the instruction set {} has no microkernel for float32", machine.isa.name);
}

}  // namespace mir::cpu
