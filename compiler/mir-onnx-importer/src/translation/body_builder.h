#pragma once

#include <unordered_map>

#include "mir/graph.h"

namespace mir::onnx {

/// Builds the Body of a Scan, If or Loop. Its own inputs must be added before anything is captured.
class BodyBuilder {
 public:
  Graph& graph() { return *graph_; }
  Value addInput(Type type, const std::string& name = {});

  /// A value of the graph around the body, as the body sees it. Weights and extents are copied in,
  /// so that they can be packed and folded; anything else becomes a further input.
  Value capture(Value outer);
  /// What the op must be given for those further inputs.
  const std::vector<Value>& captured() const { return captured_; }

  Body finish(std::span<const Value> outputs);

 private:
  Value copyIn(Value outer);

  std::shared_ptr<Graph> graph_ = std::make_shared<Graph>();
  std::unordered_map<const Output*, Value> inner_;
  std::vector<Value> captured_;
};

}  // namespace mir::onnx
