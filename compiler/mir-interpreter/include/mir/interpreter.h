#pragma once

#include <functional>
#include <span>
#include <vector>

#include "mir/evaluator.h"
#include "mir/graph.h"

/// The reference. Each function is computed, and each sum accumulated, in float64, and each
/// operation rounds to its declared type. It shares no arithmetic and no plan with the backends.
namespace mir {

/// The Evaluator. Results may share elements with the operands.
std::vector<Tensor> evaluateOp(const Op& op, std::span<const Tensor> operands);

/// Ways into a run of the interpreter, its bodies included. Either may be left out.
struct InterpreterHooks {
  /// Stands in for evaluateOp, except on inputs and control flow. `op` has its symbols replaced.
  std::function<std::vector<Tensor>(const Operation&, const Op& op,
                                    std::span<const Tensor> operands)>
      evaluate = {};
  /// Sees the results of every operation, and the symbols that are bound by then.
  std::function<void(const Operation&, std::span<const Tensor> results, const Bindings&)> observe =
      {};
};

/// Runs the graph on inputs given in its order.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs,
                              const InterpreterHooks& hooks = {});

}  // namespace mir
