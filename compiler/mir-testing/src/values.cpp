#include "values.h"

#include <algorithm>
#include <unordered_set>

#include "mir/interpreter.h"
#include "mir/ir/walks.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir::checking {
namespace {

std::pair<size_t, size_t> keyOf(Value value) {
  size_t index = 0;
  while (value.producer().result(index) != value) ++index;
  return {value.producer().id(), index};
}

}  // namespace

std::vector<const Operation*> coneOf(std::span<const Value> roots, const ValueTest& isCut) {
  std::vector<const Operation*> order;
  std::unordered_set<const Operation*> seen;
  const auto enters = [&](Value value) {
    return !isCut(value) && seen.insert(&value.producer()).second;
  };
  for (const Value root : roots) appendCone(root, enters, order);
  return order;
}

bool Values::knows(Value value) const { return known_.contains(keyOf(value)); }

void Values::set(Value value, Tensor tensor) { known_[keyOf(value)] = std::move(tensor); }

Tensor Values::of(Value value) {
  if (!knows(value)) bindNewSymbols(value.graph());
  return compute(value);
}

// A rule may have added a NonZero, whose count even an operation that doesn't read it may need.
void Values::bindNewSymbols(const Graph& graph) {
  for (const Value defining : graph.definers()) {
    if (defining.definedBy<ops::NonZero>() == nullptr) continue;
    const std::optional<std::string_view> symbol = defining.extent(0).symbolName();
    if (symbol && !bindings.find(*symbol)) bindings.set(*symbol, compute(defining).size());
  }
}

Tensor Values::compute(Value value) {
  for (const Operation* operation : coneOf({&value, 1}, [&](Value each) { return knows(each); })) {
    const Tensors results = withErrorContext(
        [&] { return operation->describe(); },
        [&] {
          return evaluateOp(substitute(operation->op(), bindings), of(operation->operands()));
        });
    for (size_t i = 0; i < results.size(); ++i) set(operation->result(i), results[i]);
  }
  return known_.at(keyOf(value));
}

Tensors Values::of(std::span<const Value> values) {
  Tensors tensors;
  for (const Value value : values) tensors.push_back(of(value));
  return tensors;
}

void Values::prune(const Graph& graph) {
  std::erase_if(known_,
                [&](const auto& entry) { return graph.find(entry.first.first) == nullptr; });
}

Recording record(const Graph& graph, std::span<const Tensor> inputs) {
  Recording recording;
  const auto keep = [&](const Operation& operation, std::span<const Tensor> results,
                        const Bindings& bindings) {
    Values& values = recording[&operation.graph()];
    if (results.empty() || values.knows(operation.result())) return;
    values.bindings = bindings;
    for (size_t i = 0; i < results.size(); ++i) values.set(operation.result(i), results[i]);
  };
  interpret(graph, inputs, {.observe = keep});
  return recording;
}

std::vector<Value> valuesOf(const std::vector<NamedValue>& named) {
  std::vector<Value> values;
  for (const NamedValue& each : named) values.push_back(each.value);
  return values;
}

std::vector<Value> resultsOf(const Operation& operation) {
  std::vector<Value> results;
  for (size_t i = 0; i < operation.resultCount(); ++i) results.push_back(operation.result(i));
  return results;
}

bool isRandom(const Graph& graph) {
  const std::vector<Operation*> operations = graph.operations();
  return std::any_of(operations.begin(), operations.end(), [](const Operation* operation) {
    const std::vector<Body> bodies = bodiesOf(operation->op());
    return kindOf(operation->op()) == OpKind::Random ||
           std::any_of(bodies.begin(), bodies.end(),
                       [](const Body& body) { return isRandom(*body); });
  });
}

}  // namespace mir::checking
