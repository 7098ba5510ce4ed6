#pragma once

#include <optional>

#include "mir/onnx/source.h"
#include "reading/model_file.h"
#include "reading/tensor_decoder.h"

namespace mir::onnx {

/// Which of a model's graphs to make.
struct GraphRequest {
  const ImportOptions& options;
  DimensionNames names = DimensionNames::Shared;
  std::optional<std::span<const Tensor>> examples = {};
  GuardPlacement guards = GuardPlacement::Anywhere;  ///< Matters only with examples.
};

Specialisation importGraph(const ModelFile& file, TensorDecoder tensors,
                           const GraphRequest& request);

}  // namespace mir::onnx
