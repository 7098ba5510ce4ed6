#pragma once

#include "instruction_sets/instruction_set.h"

namespace mir::cpu {

/// `function` on arguments of the lane type `lane`: vectorised if it can be, and otherwise a loop
/// over the C library. Conditions and comparisons are int32. Null if there is no such function.
MapFunction findFunction(const InstructionSet& isa, Function function, ElementType lane);

}  // namespace mir::cpu
