#pragma once

#include "instruction_sets/instruction_set.h"
#include "mir/passes.h"

namespace mir::cpu {

/// The lowering rule that computes a float16 operation in float32, and passes that on unrounded.
Rewrite widenFloat16(const InstructionSet& isa, Operation& root);

}  // namespace mir::cpu
