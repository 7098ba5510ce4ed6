#pragma once

#include <span>
#include <vector>

#include "mir/ops.h"

namespace mir {

/// Computes one op, whose attributes hold no symbols, on the host. The passes fold constants with
/// it, and a program runs the steps that its backend declines. `mir::evaluateOp` in the
/// interpreter is the implementation.
using Evaluator = std::vector<Tensor> (*)(const Op& op, std::span<const Tensor> operands);

}  // namespace mir
