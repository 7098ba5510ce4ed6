#pragma once

#include <string_view>
#include <vector>

#include "instruction_sets/instruction_set.h"

namespace mir::cpu {

/// The code that a backend runs.
struct Target {
  const InstructionSet* isa;
  /// Those of its microkernels that may be used, in its order.
  std::vector<const Microkernel*> microkernels;
};

/// `isa` on this CPU. Its extensions are the microkernels that some of its CPUs lack.
Target targetFor(const InstructionSet& isa, bool usesExtensions);

/// The best that the CPU has and `cap` allows. Throws if `cap` is neither empty nor a name.
Target chooseTarget(std::string_view cap);

}  // namespace mir::cpu
