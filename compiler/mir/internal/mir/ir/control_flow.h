#pragma once

#include <functional>

#include "mir/graph.h"

/// The bookkeeping of dynamic ops, which is the same whatever runs their bodies.
namespace mir {

/// Runs the op's body at this position among `bodiesOf`.
using BodyRunner = std::function<std::vector<Tensor>(size_t body, std::span<const Tensor> inputs)>;

/// For an op that `isControlFlow`. The results may share elements with the operands.
std::vector<Tensor> runControlFlow(const Op& op, std::span<const Tensor> operands,
                                   const Bindings& bindings, const BodyRunner& runBody);

/// Binds the symbols that a dynamic operation defines, and checks its results' other extents.
void bindResults(const Operation& operation, std::span<const Tensor> results, Bindings& bindings);

}  // namespace mir
