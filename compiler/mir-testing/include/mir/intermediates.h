#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "mir/backend.h"
#include "mir/loader.h"

namespace mir {

struct Intermediate {
  Tensor tensor;
  /// Whether it never existed in the run, because it was fused or folded away. The interpreter then
  /// computed it from the nearest values that did.
  bool isRecomputed = false;
};

struct RunWithIntermediates {
  std::vector<Tensor> outputs;
  std::vector<Intermediate> intermediates;
};

/// Runs the model and fetches tensors of its main graph by name. Unlike making them outputs, this
/// changes neither what is fused nor any kernel.
RunWithIntermediates runAndFetch(const ModelSource& model, std::span<const Tensor> inputs,
                                 std::span<const std::string> names,
                                 const std::shared_ptr<const Backend>& backend,
                                 const LoadOptions& options = {});

}  // namespace mir
