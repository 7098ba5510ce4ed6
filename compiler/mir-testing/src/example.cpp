#include "example.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/ir/axes.h"
#include "mir/ir/op_traits.h"
#include "mir/ir/walks.h"
#include "mir/support/format.h"

namespace mir::checking {
namespace {

Value spell(Graph& graph, const Formula& formula, std::span<const Value> operands) {
  if (formula.empty()) return operands[0];
  std::vector<Value> registers;
  for (const Instruction& instruction : formula.instructions()) {
    std::vector<Value> arguments;
    for (const int slot : instruction.arguments()) arguments.push_back(registers[slot]);
    if (instruction.kind == Instruction::Kind::Operand) {
      registers.push_back(operands[instruction.operand]);
    } else if (instruction.kind == Instruction::Kind::Literal) {
      Tensor literal(instruction.type, {});
      literal.set(0, instruction.literal);
      registers.push_back(constant(graph, literal));
    } else if (instruction.function == Function::Cast) {
      registers.push_back(cast(arguments[0], instruction.type));
    } else {
      registers.push_back(graph.add(ops::Apply{instruction.function}, arguments));
    }
  }
  // An operand that the formula doesn't read still has its say in the shape.
  Shape shape;
  for (const Value operand : operands) shape = broadcastShapes(shape, operand.shape());
  return broadcastTo(registers.back(), shape);
}

// The first `own` operands are the op's, and the rest its epilogue's.
template <class T>
Value addThenSpell(Graph& graph, T op, std::vector<Value> operands, size_t own) {
  const Formula epilogue = std::exchange(op.epilogue, {});
  operands[own - 1] = graph.add(std::move(op), {operands.data(), operands.data() + own});
  return spell(graph, epilogue, std::span(operands).subspan(own - 1));
}

Value spellAttention(Graph& graph, const ops::Attention& op, std::vector<Value> operands) {
  const Value values = operands[2];
  operands.erase(operands.begin() + 2);
  Axes swap = identityPermutation(operands[1].rank());
  std::swap(swap[swap.size() - 2], swap.back());
  const ops::FullyConnected product = {.scale = op.scale, .permB = swap, .epilogue = op.scores};
  const Value scores = addThenSpell(graph, product, std::move(operands), 2);
  Value weights = graph.add(ops::Softmax{.axis = scores.rank() - 1}, {scores});
  if (op.zeroNaN)
    weights = select(apply(Function::IsNaN, {weights}), scalarLike(weights, 0), weights);
  return fullyConnected(cast(weights, values.element()), values);
}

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

}  // namespace

bool isFused(const Op& op) {
  return std::visit(Overloaded{[](const ops::Elementwise&) { return true; },
                               [](const ops::Attention&) { return true; },
                               []<class T>(const T& other) {
                                 if constexpr (requires { other.epilogue; })
                                   return !other.epilogue.empty();
                                 return false;
                               }},
                    op);
}

Value addUnfused(Graph& graph, Op op, std::vector<Value> operands) {
  if (const auto* region = std::get_if<ops::Elementwise>(&op))
    return spell(graph, region->formula, operands);
  if (const auto* attention = std::get_if<ops::Attention>(&op))
    return spellAttention(graph, *attention, std::move(operands));
  if (const auto* product = std::get_if<ops::FullyConnected>(&op))
    return addThenSpell(graph, *product, std::move(operands), 2);
  if (const auto* conv = std::get_if<ops::Conv>(&op))
    return addThenSpell(graph, *conv, std::move(operands), 2);
  if (const auto* norm = std::get_if<ops::Norm>(&op))
    return addThenSpell(graph, *norm, std::move(operands), 1);
  return graph.add(std::move(op), std::move(operands));
}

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
      const Operation& added = graph.add(std::move(op), std::move(operands)).producer();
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

Example shrink(Example example,
               const std::function<std::optional<size_t>(const Example&)>& costOf) {
  size_t least = costOf(example).value_or(SIZE_MAX);
  for (bool isSmaller = true; std::exchange(isSmaller, false);) {
    Values values = record(example.graph, example.inputs)[&example.graph];
    for (const auto& reduction : reductionsOf(example, values)) {
      try {
        Example candidate = reduction();
        const std::optional<size_t> cost = costOf(candidate);
        if (!cost || *cost > least) continue;
        least = *cost;
        example = std::move(candidate);
        isSmaller = true;
        break;
      } catch (const Error&) {
        continue;  // This reduction gave no valid example.
      }
    }
  }
  return example;
}

}  // namespace mir::checking
