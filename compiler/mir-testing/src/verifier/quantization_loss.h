#pragma once

#include "mir/verifier.h"

namespace mir::checking {

/// Runs the passes on a float graph and quantises it, as the options ask. The loss is measured on
/// the backend, which runs the model once more for each layer.
QuantizationLoss quantizeAndMeasure(Graph& graph, std::span<const Tensor> inputs,
                                    const std::shared_ptr<const Backend>& backend,
                                    const LoadOptions& options);

}  // namespace mir::checking
