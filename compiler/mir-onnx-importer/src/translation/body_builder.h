#pragma once

#include <unordered_map>

#include "mir/graph.h"
#include "shape_inference/examples.h"

namespace mir::onnx {

/// Builds the Body of a Scan, If or Loop. Its own inputs must be added before anything is captured.
class BodyBuilder {
 public:
  /// `outer` is null unless the body is to have examples, which then follow from those.
  explicit BodyBuilder(Examples* outer);
  /// No body at all: its operations go straight into `graph`, and it can't be finished.
  static BodyBuilder inPlace(Graph& graph, Examples* examples);

  Graph& graph() { return *graph_; }
  Examples* examples() const { return examples_; }

  Value addInput(Type type, const std::string& name = {});
  /// An input that counts a loop's trips.
  Value addTrip();
  /// An input that is `initial`, of the graph around the body, on the first trip.
  Value addState(Type type, Value initial);

  /// A value of the graph around the body, as the body sees it. Weights and extents are copied in,
  /// so that they can be packed and folded; anything else becomes a further input.
  Value capture(Value outer);
  /// What the op must be given for those further inputs.
  const std::vector<Value>& captured() const { return captured_; }

  Body finish(std::span<const Value> outputs);

 private:
  BodyBuilder(Graph& graph, Examples* examples) : graph_(&graph), examples_(examples) {}

  Value copyIn(Value outer);

  // These two are null for a builder that works in place.
  std::shared_ptr<Graph> body_;
  std::unique_ptr<Examples> bodyExamples_;
  Graph* graph_;
  Examples* examples_;
  std::unordered_map<const Output*, Value> inner_;
  std::vector<Value> captured_;
};

}  // namespace mir::onnx
