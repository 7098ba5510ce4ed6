#include "instruction_sets/target.h"

#include "mir/support/format.h"

namespace mir::cpu {

Target targetFor(const InstructionSet& isa, bool usesExtensions) {
  Target target = {.isa = &isa};
  for (const Microkernel& microkernel : isa.microkernels) {
    const bool isExtension = microkernel.isAvailable != nullptr;
    if (!isExtension || (usesExtensions && microkernel.isAvailable()))
      target.microkernels.push_back(&microkernel);
  }
  return target;
}

// These tests can't be in the sets' own files, which are compiled for CPUs that pass them.
Target chooseTarget(std::string_view cap) {
  if (!cap.empty() && cap != "avx512" && cap != "avx2" && cap != "portable")
    fail("the instruction set {} is not one of avx512, avx2 and portable", quote(cap));
#ifdef __x86_64__
  const bool hasAvx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool hasAvx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  if (hasAvx512 && (cap.empty() || cap == "avx512"))
    return targetFor(avx512InstructionSet(), /*usesExtensions=*/true);
  if (hasAvx2 && cap != "portable")
    return targetFor(avx2InstructionSet(), /*usesExtensions=*/cap != "avx2");
#endif
  return targetFor(portableInstructionSet(), /*usesExtensions=*/true);
}

}  // namespace mir::cpu
