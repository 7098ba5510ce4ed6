#pragma once

#include <span>
#include <unordered_map>

#include "mir/graph.h"

namespace mir::onnx {

/// What the values of a graph that is still being built come to on example inputs. The interpreter
/// computes each when it is first asked for. A loop's body has the values of its first trip.
class Examples {
 public:
  /// `outer` has those of the graph around a body.
  explicit Examples(const Graph& graph, Examples* outer = nullptr);

  bool isOfBody() const { return outer_ != nullptr; }

  /// For a main graph. Throws unless the tensors suit its inputs.
  void setInputs(std::span<const Tensor> inputs);
  /// For a body.
  void setInput(Value input, Tensor value) { known_[input.output()] = std::move(value); }
  void setInput(Value input, Value outer) { origins_[input.output()] = outer; }

  Tensor valueOf(Value value);
  int64_t valueOf(const Dim& extent);

  /// Whether the shapes of the main graph's inputs settle the extent.
  bool followsFromShapes(const Dim& extent) const;

 private:
  void evaluate(const Operation& operation);
  const Tensor& onHost(Value value) const;
  Tensor inputValue(Value input);
  /// Binds every symbol that an operation with this id may use.
  void bindSymbolsBefore(size_t id);
  void inheritSymbols();

  const Graph& graph_;
  Examples* outer_;
  std::unordered_map<const Output*, Value> origins_;
  std::unordered_map<const Output*, Tensor> known_;
  Bindings inputBindings_;
  Bindings bindings_;
  bool hasInherited_ = false;
  size_t definersRun_ = 0;
};

}  // namespace mir::onnx
