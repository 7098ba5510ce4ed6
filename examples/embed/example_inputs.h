#pragma once

#include <mir/graph.h>

#include <vector>

/// Inputs for any model: each dynamic dimension is 1, and so is each element.
inline std::vector<mir::Tensor> exampleInputs(const mir::Graph& graph) {
  std::vector<mir::Tensor> inputs;
  for (const auto& [name, value] : graph.inputs()) {
    mir::Extents shape;
    for (const mir::Dim& extent : value.shape()) shape.push_back(extent.constant().value_or(1));
    const std::vector<double> ones(mir::elementCount(shape), 1);
    inputs.push_back(mir::Tensor::ofReals(value.element(), shape, ones));
  }
  return inputs;
}
