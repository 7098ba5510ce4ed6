#pragma once

#include "mir/onnx/importer.h"
#include "model_file.h"

namespace mir::onnx {

/// What a Node reads from.
struct NodeState {
  const proto::NodeProto& proto;
  int64_t version;
  Graph& graph;
  TensorDecoder& tensors;
  std::vector<Value> inputs;  ///< Null where an optional input is left out.
  std::vector<bool> wasRead;
};

}  // namespace mir::onnx
