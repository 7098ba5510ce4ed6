#pragma once

#include "mir/interpreter.h"

namespace mir::reference {

/// Runs an op that `isControlFlow`, and interprets its bodies.
std::vector<Tensor> interpretControlFlow(const Op& op, std::span<const Tensor> operands,
                                         const Bindings& bindings, const InterpreterHooks& hooks);

}  // namespace mir::reference
