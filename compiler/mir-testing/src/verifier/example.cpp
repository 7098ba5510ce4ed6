#include "verifier/example.h"

#include <algorithm>

#include "mir/interpreter.h"
#include "mir/ir/walks.h"
#include "mir/ops/rounding.h"
#include "mir/ops/traits.h"
#include "mir/passes/cast_placement.h"
#include "mir/support/format.h"

namespace mir::checking {
namespace {

// The same graph on inputs that are half as long along `symbol`.
Example halved(const Example& example, const Dim& symbol) {
  Example smaller = {example.graph.clone(), example.inputs};
  for (size_t i = 0; i < smaller.inputs.size(); ++i) {
    Tensor& input = smaller.inputs[i];
    const Shape& shape = example.graph.inputs()[i].value.shape();
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] == symbol)
        input = evaluateOp(ops::Slice{axis, 0, input.shape()[axis] / 2}, {&input, 1})[0];
    }
  }
  return smaller;
}

// Each way to make the example smaller, the boldest first.
std::vector<std::function<Example()>> reductionsOf(const Example& example, Values& values) {
  const std::vector<Value> outputs = valuesOf(example.graph.outputs());
  std::vector<std::function<Example()>> reductions;
  const auto add = [&](const std::vector<Value>& kept, Extraction how) {
    how.fixesSizes = false;
    reductions.emplace_back([kept, how, &values] { return extract(kept, values, how); });
  };
  std::vector<Operation*> operations = example.graph.operations();
  std::erase_if(operations, [](const Operation* each) { return each->operands().empty(); });
  for (const Operation* operation : operations) {
    if (outputs != std::vector{operation->result()}) add({operation->result()}, {});
  }
  for (size_t i = 0; outputs.size() > 2 && i < outputs.size(); ++i) {
    std::vector<Value> others = outputs;
    others.erase(others.begin() + std::ptrdiff_t(i));
    add(others, {});
  }
  std::reverse(operations.begin(), operations.end());
  for (const Operation* operation : operations) {
    add(outputs, {.isCut = [=](Value value) { return &value.producer() == operation; }});
    for (size_t i = 0; i < operation->operands().size(); ++i) {
      if (operation->resultCount() == 1 &&
          operation->operand(i).type() == operation->result().type())
        add(outputs, {.bypassed = operation, .standIn = i});
    }
  }
  const std::set<std::string> symbols = inputSymbolsOf(example.graph);
  for (const std::string& symbol : symbols) {
    if (values.bindings.find(symbol) > 1)
      reductions.emplace_back([symbol, &example] { return halved(example, Dim::symbol(symbol)); });
  }
  if (!symbols.empty())
    reductions.emplace_back([=, &values] { return extract(outputs, values, {}); });
  return reductions;
}

struct Shrunk {
  Example example;
  size_t cost;
};

// The first reduction that costs no more than the example does.
std::optional<Shrunk> shrinkOnce(const Example& example, size_t cost, const ExampleCost& costOf) {
  Values values = record(example.graph, example.inputs)[&example.graph];
  for (const auto& reduction : reductionsOf(example, values)) {
    try {
      Example candidate = reduction();
      const std::optional<size_t> newCost = costOf(candidate);
      if (!newCost || *newCost > cost) continue;
      // Cutting or halving can put an index out of range, which fails for another reason.
      interpret(candidate.graph, candidate.inputs);
      return Shrunk{std::move(candidate), *newCost};
    } catch (const Error&) {
      continue;  // This reduction gave no valid example.
    }
  }
  return std::nullopt;
}

}  // namespace

Example extract(std::span<const Value> outputs, Values& values, const Extraction& how) {
  const auto isCut = [&](Value value) {
    if (value.definedBy<ops::Constant>() != nullptr) return false;
    return value.definedBy<ops::Input>() != nullptr || value.definedBy<ops::Entropy>() != nullptr ||
           (how.fixesSizes && isDynamic(value.producer().op())) || how.isCut(value);
  };
  Example example;
  Graph& graph = example.graph;
  std::unordered_map<const Output*, Value> copies;
  const auto copyOf = [&](Value value) {
    Value& copy = copies[value.output()];
    if (!copy) {
      const Tensor& input = example.inputs.emplace_back(values.of(value));
      copy = graph.addInput(fmt::format("x{}", graph.inputs().size()),
                            how.fixesSizes ? input.type() : value.type());
    }
    return copy;
  };
  for (const Operation* operation : coneOf(outputs, isCut)) {
    std::vector<Value> operands;
    for (const Value operand : operation->operands()) operands.push_back(copyOf(operand));
    graph.setCurrentSources(operation->sources());
    Op op = how.fixesSizes ? substitute(operation->op(), values.bindings) : operation->op();
    if (operation == how.bypassed) {
      copies[operation->result().output()] = operands[how.standIn];
    } else if (how.unfuses && isFused(op)) {
      copies[operation->result().output()] = addUnfused(graph, std::move(op), std::move(operands));
    } else {
      Operation& added = graph.add(std::move(op), std::move(operands)).producer();
      if (isPlaced(*operation, CastPlacement::Kind::Optional))
        added.setAlgorithm(std::make_shared<CastPlacement>(CastPlacement::Kind::Optional));
      for (size_t i = 0; i < added.resultCount(); ++i)
        copies[operation->result(i).output()] = added.result(i);
    }
  }
  graph.setCurrentSources({});
  for (const Value output : outputs)
    graph.addOutput(fmt::format("y{}", graph.outputs().size()), copyOf(output));
  graph.eraseUnused();
  verify(graph);
  // A bypass can leave inputs that nothing reads.
  if (how.bypassed == nullptr) return example;
  Values again = record(graph, example.inputs)[&graph];
  return extract(valuesOf(graph.outputs()), again, {.fixesSizes = false});
}

Example shrink(Example example, const ExampleCost& costOf) {
  size_t cost = costOf(example).value_or(SIZE_MAX);
  while (std::optional<Shrunk> smaller = shrinkOnce(example, cost, costOf)) {
    example = std::move(smaller->example);
    cost = smaller->cost;
  }
  return example;
}

}  // namespace mir::checking
