#include "shape_inference/examples.h"

#include <unordered_set>

#include "mir/interpreter.h"
#include "mir/interpreter/control_flow.h"
#include "mir/ir/control_flow.h"
#include "mir/ir/walks.h"
#include "mir/onnx/importer.h"
#include "mir/ops/traits.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"

namespace mir::onnx {

Examples::Examples(const Graph& graph, Examples* outer) : graph_(graph), outer_(outer) {
  if (outer != nullptr) bindings_ = outer->bindings_;
}

void Examples::setInputs(std::span<const Tensor> inputs) {
  inputBindings_ = bindInputs(graph_, inputs);
  bindings_ = inputBindings_;
  for (size_t i = 0; i < inputs.size(); ++i) known_[graph_.inputs()[i].value.output()] = inputs[i];
}

Tensor Examples::valueOf(Value value) {
  std::unordered_set<const Operation*> seen;
  const auto isMissing = [&](Value next) {
    return !known_.contains(next.output()) && seen.insert(&next.producer()).second;
  };
  std::vector<const Operation*> missing;
  appendCone(value, isMissing, missing);
  for (const Operation* operation : missing) evaluate(*operation);
  return onHost(value);
}

int64_t Examples::valueOf(const Dim& extent) {
  if (!extent.isBoundBy(bindings_)) bindSymbolsBefore(graph_.nextId());
  return extent.evaluate(bindings_);
}

bool Examples::followsFromShapes(const Dim& extent) const {
  return !isOfBody() && extent.isBoundBy(inputBindings_);
}

void Examples::evaluate(const Operation& operation) {
  throwIfStopped();
  const Op& op = operation.op();
  const bool isInput = operation.as<ops::Input>() != nullptr;
  if (!isInput && (isControlFlow(op) || !isStatic(substitute(op, bindings_))))
    bindSymbolsBefore(operation.id());
  // Finding a symbol, for this operation or an earlier one, may have run it.
  if (known_.contains(operation.result().output())) return;
  if (isInput) {
    setInput(operation.result(), inputValue(operation.result()));
    return;
  }

  std::vector<Tensor> operands;
  for (const Value operand : operation.operands()) operands.push_back(onHost(operand));
  const auto run = [&] {
    if (isControlFlow(op)) return reference::interpretControlFlow(op, operands, bindings_, {});
    return evaluateOp(substitute(op, bindings_), operands);
  };
  const std::vector<Tensor> results = withErrorContext([&] { return operation.describe(); }, run);
  if (isDynamic(op)) bindResults(operation, results, bindings_);
  for (size_t i = 0; i < results.size(); ++i) known_[operation.result(i).output()] = results[i];
}

const Tensor& Examples::onHost(Value value) const {
  const Tensor& tensor = known_.at(value.output());
  if (tensor.isOnDevice())
    fail("input {} decides the model's structure, so it must be on the host", quote(value.name()));
  return tensor;
}

Tensor Examples::inputValue(Value input) {
  const auto origin = origins_.find(input.output());
  if (origin == origins_.end())
    throw InputsNeeded(fmt::format("{} changes from trip to trip", quote(input.name())), {});
  return outer_->valueOf(origin->second);
}

void Examples::bindSymbolsBefore(size_t id) {
  if (isOfBody() && !hasInherited_) inheritSymbols();
  const std::span<const Value> definers = graph_.definers();
  while (definersRun_ < definers.size() && definers[definersRun_].producer().id() < id) {
    const Value next = definers[definersRun_];
    ++definersRun_;
    valueOf(next);
  }
}

// A body uses the symbols around it, and has its own for the extents of states that change.
void Examples::inheritSymbols() {
  hasInherited_ = true;
  outer_->bindSymbolsBefore(outer_->graph_.nextId());
  bindings_ = outer_->bindings_;
  for (const auto& [name, input] : graph_.inputs()) {
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      const Dim& extent = input.extent(axis);
      if (!extent.symbolName() || extent.isBoundBy(bindings_)) continue;
      bindings_.set(*extent.symbolName(), valueOf(input).shape()[axis]);
    }
  }
}

}  // namespace mir::onnx
