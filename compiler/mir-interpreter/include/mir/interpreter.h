#pragma once

#include <span>
#include <vector>

#include "mir/evaluator.h"
#include "mir/graph.h"

/// The reference. Each function is computed, and each sum accumulated, in float64, and each
/// operation rounds to its declared type. It shares no arithmetic and no plan with the backends.
namespace mir {

/// The Evaluator. Results may share elements with the operands.
std::vector<Tensor> evaluateOp(const Op& op, std::span<const Tensor> operands);

/// Runs the graph on inputs given in its order.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace mir
