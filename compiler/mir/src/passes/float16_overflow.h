#pragma once

#include <span>

#include "mir/evaluator.h"

namespace mir {

/// Whether float16 arithmetic made an infinity out of operands that hold none. A Cast doesn't
/// count.
bool overflowsFloat16(const Op& op, std::span<const Tensor> operands, const Tensor& result);

/// The same for any of the parts of a fused op, whose result may not show it.
bool overflowsFloat16Inside(const Op& op, std::span<const Tensor> operands, Evaluator evaluator);

}  // namespace mir
