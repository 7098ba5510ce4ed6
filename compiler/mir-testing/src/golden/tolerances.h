#pragma once

#include "mir/golden.h"
#include "values.h"

namespace mir::checking {

/// Runs the interpreter into `exact`, and finds how far from that rounding may take each output.
Golden deriveTolerances(const Graph& graph, std::span<const Tensor> inputs,
                        const GoldenOptions& options, Tensors& exact);

}  // namespace mir::checking
