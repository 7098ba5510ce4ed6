#include "shape_inference/guards.h"

#include <set>

#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/passes/extent_folding.h"
#include "mir/support/format.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/dynamic_extents.h"
#include "translation/scope.h"

namespace mir::onnx {
namespace {

using Relation = Requirement::Relation;

constexpr const char* kAssumed = "the model was compiled for another value";

Examples& examplesOf(const Node& node) { return *stateOf(node).scope.examples(); }

void noteGuardWithinRun(const Node& node) {
  Assumptions& assumptions = stateOf(node).scope.model().assumptions();
  assumptions.hasGuardsWithinRun = true;
  if (examplesOf(node).isOfBody()) assumptions.hasGuardsInBodies = true;
}

int64_t assumeExtent(const Node& node, const Dim& extent) {
  if (extent.isConstant()) return *extent.constant();
  const int64_t value = examplesOf(node).valueOf(extent);
  if (!examplesOf(node).followsFromShapes(extent)) noteGuardWithinRun(node);
  node.graph().require({extent, Relation::Equal, value, kAssumed});
  return value;
}

Tensor assumeValue(const Node& node, Value value) {
  if (const Value folded = foldExtents(value.producer(), evaluateOp)) value = folded;
  Tensor example = examplesOf(node).valueOf(value).clone();
  if (const std::optional<std::vector<Dim>> held = extentsHeldBy(value)) {
    for (const Dim& extent : *held) assumeExtent(node, extent);
  } else if (value.definedBy<ops::Input>() != nullptr && !examplesOf(node).isOfBody()) {
    // The caller compares an input before the run, which then needs no stage for a guard.
    stateOf(node).scope.model().assumptions().pinnedValues[value.name()] = example;
  } else {
    noteGuardWithinRun(node);
    requireValue(node, value, example, kAssumed);
  }
  return example;
}

std::set<std::string> symbolsOfInputs(const Node& node) {
  std::set<std::string> symbols;
  for (const Value input : stateOf(node).inputs) {
    if (!input) continue;
    for (const Dim& extent : input.shape()) extent.collectSymbols(symbols);
  }
  return symbols;
}

// Returns whether any input had one of them.
bool fixSymbols(const Node& node, const std::set<std::string>& symbols) {
  Bindings fixed;
  for (const std::string& name : symbolsOfInputs(node)) {
    if (symbols.contains(name)) fixed.set(name, assumeExtent(node, Dim::symbol(name)));
  }
  for (Value& input : stateOf(node).inputs) {
    if (!input || input.type().container != Container::None) continue;
    Shape shape;
    for (const Dim& extent : input.shape()) shape.push_back(extent.substitute(fixed));
    input = reshape(input, std::move(shape));
  }
  return fixed.begin() != fixed.end();
}

// Returns whether there was any that was not a constant.
bool fixIntegerInputs(const Node& node) {
  bool hasChanged = false;
  for (Value& input : stateOf(node).inputs) {
    const bool isIntegers =
        input && input.type().container == Container::None && isInteger(input.element());
    if (!isIntegers || input.definedBy<ops::Constant>() != nullptr) continue;
    input = constant(node.graph(), assumeValue(node, input));
    hasChanged = true;
  }
  return hasChanged;
}

}  // namespace

bool hasExamples(const Node& node) { return stateOf(node).scope.examples() != nullptr; }

Tensor knownOrAssumed(const Node& node, Value value) {
  if (!hasExamples(node)) return evaluateOrThrow(value);
  const std::optional<Tensor> known = tryEvaluate(value);
  return known ? *known : assumeValue(node, value);
}

int64_t knownOrAssumed(const Node& node, const Dim& extent, const std::string& message) {
  if (extent.isConstant()) return *extent.constant();
  if (!hasExamples(node)) throw InputsNeeded(message, {});
  return assumeExtent(node, extent);
}

Value itemOfAssumedRank(const Node& node, Value container, Value position) {
  if (!hasExamples(node)) {
    throw InputsNeeded("the items differ in rank, so that of the result depends on the run",
                       inputDependenciesOf(position));
  }
  const Tensor whole = examplesOf(node).valueOf(container);
  const int64_t count = std::ssize(whole.items());
  const int64_t index = examplesOf(node).valueOf(position).at(0).integer();
  if (index < -count || index >= count) fail("there is no item {} among {}", index, count);
  noteGuardWithinRun(node);
  const size_t rank = whole.items()[index < 0 ? index + count : index].shape().size();
  ops::Item op = {.type = {.element = container.element()}};
  while (op.defines.size() < rank) op.defines.push_back(freshExtent(node));
  op.type.shape = op.defines;
  const Value item = node.graph().add(op, {container, position});
  // The operation is its own guard, but is dropped if it defines no symbol and nothing reads it.
  if (rank == 0) measure(node, cast(item, ElementType::Bool));
  return item;
}

bool assumeMoreOfInputs(const Node& node, const Error& obstacle) {
  if (const auto* needed = dynamic_cast<const ExtentNeeded*>(&obstacle)) {
    std::set<std::string> symbols;
    needed->extent().collectSymbols(symbols);
    if (fixSymbols(node, symbols)) return true;
  }
  if (fixSymbols(node, symbolsOfInputs(node))) return true;
  return dynamic_cast<const InputsNeeded*>(&obstacle) != nullptr && fixIntegerInputs(node);
}

void requireValue(const Node& node, Value value, const Tensor& expected, const std::string& what) {
  Graph& graph = node.graph();
  for (int64_t axis = 0; axis < value.rank(); ++axis)
    graph.require({value.extent(axis), Relation::Equal, expected.shape()[axis], what});
  const Value actual = reshape(value, {expected.size()});
  const Value wanted = constant(graph, expected.reshaped({expected.size()}));
  const Value differs = apply(Function::Not, {apply(Function::Equal, {actual, wanted})});
  const Value differences = reduce(ops::Reduction::Sum, cast(differs, ElementType::I64), {0});
  graph.require({measure(node, differences), Relation::Equal, 0, what});
}

}  // namespace mir::onnx
