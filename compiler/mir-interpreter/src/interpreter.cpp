#include "mir/interpreter.h"

#include <unordered_map>

#include "mir/interpreter/control_flow.h"
#include "mir/ir/bools.h"
#include "mir/ir/control_flow.h"
#include "mir/ir/symbol_scopes.h"
#include "mir/ops/traits.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"

namespace mir {
namespace {

std::vector<Tensor> runOperation(const Operation& operation, std::span<const Tensor> operands,
                                 const Bindings& bindings, const InterpreterHooks& hooks) {
  if (isControlFlow(operation.op()))
    return reference::interpretControlFlow(operation.op(), operands, bindings, hooks);
  const Op bound = substitute(operation.op(), bindings);
  return hooks.evaluate ? hooks.evaluate(operation, bound, operands) : evaluateOp(bound, operands);
}

std::vector<Tensor> runGraph(const Graph& graph, std::span<const Tensor> inputs, Bindings outer,
                             const InterpreterHooks& hooks) {
  Bindings bindings = bindInputs(graph, inputs, std::move(outer));
  const WaitingRequirements requirements(graph);
  struct Held {
    Tensor tensor;
    size_t readsLeft;
  };
  std::unordered_map<const Output*, Held> values;
  const auto define = [&](Value value, Tensor tensor) {
    values[value.output()] = {std::move(tensor), value.uses().size()};
  };
  const auto read = [&](Value value) {
    Held& held = values.at(value.output());
    --held.readsLeft;
    return held.readsLeft == 0 ? std::move(held.tensor) : held.tensor;
  };

  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].isOnDevice())
      fail("the interpreter can't read input {} from a device", quote(graph.inputs()[i].name));
    define(graph.inputs()[i].value, inputs[i]);
    if (hooks.observe)
      hooks.observe(graph.inputs()[i].value.producer(), inputs.subspan(i, 1), bindings);
  }
  for (const Operation* operation : graph.operations()) {
    if (operation->as<ops::Input>() != nullptr) continue;
    throwIfStopped();
    std::vector<Tensor> operands;
    for (const Value operand : operation->operands()) operands.push_back(read(operand));
    const auto describe = [&] { return operation->describe(); };
    const auto run = [&] { return runOperation(*operation, operands, bindings, hooks); };
    std::vector<Tensor> results = withErrorContext(describe, run);
    if (isDynamic(operation->op())) {
      bindResults(*operation, results, bindings);
      requirements.checkAfter(*operation, bindings);
    }
    if (hooks.observe) hooks.observe(*operation, results, bindings);
    for (size_t i = 0; i < results.size(); ++i) define(operation->result(i), std::move(results[i]));
  }
  std::vector<Tensor> outputs;
  for (const NamedValue& output : graph.outputs()) outputs.push_back(read(output.value));
  return outputs;
}

}  // namespace

// Bodies keep their symbols, because a branch that isn't taken may make no sense for these values.
std::vector<Tensor> reference::interpretControlFlow(const Op& op, std::span<const Tensor> operands,
                                                    const Bindings& bindings,
                                                    const InterpreterHooks& hooks) {
  const std::vector<Body> bodies = bodiesOf(op);
  std::vector<OuterSymbols> symbols;
  for (const Body& body : bodies) symbols.emplace_back(*body);
  return runControlFlow(op, operands, bindings, [&](size_t body, std::span<const Tensor> inputs) {
    Bindings outer;
    symbols[body].pass(bindings, outer);
    return runGraph(*bodies[body], inputs, std::move(outer), hooks);
  });
}

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs,
                              const InterpreterHooks& hooks) {
  std::vector<Tensor> outputs = runGraph(graph, CanonicalInputs(inputs).tensors(), {}, hooks);
  // An output is copied so that writing to it can't change a constant or an input.
  for (Tensor& output : outputs) output = output.clone();
  return outputs;
}

}  // namespace mir
