#include "mir/interpreter.h"

#include <numeric>
#include <random>
#include <unordered_map>

#include "mir/ir/control_flow.h"
#include "mir/ir/op_traits.h"
#include "mir/support/format.h"
#include "operations.h"

namespace mir {
namespace {

Tensor evaluateSingle(const Op& op, std::span<const Tensor> in, const Type& type) {
  const Extents shape = isDynamic(op) ? Extents() : evaluate(type.shape, {});
  const auto elementwise = [&] {
    std::vector<ElementType> elements;
    for (const Tensor& operand : in) elements.push_back(operand.element());
    return reference::mapFormula(formulaOf(op, elements).value(), in, shape);
  };
  return std::visit(
      Overloaded{
          [](const ops::Input&) -> Tensor { fail("an Input has no value of its own"); },
          [](const ops::Constant& constant) { return constant.value; },
          [&](const ops::Iota&) {
            Tensor counted(ElementType::I64, shape);
            std::iota(counted.elements<int64_t>().begin(), counted.elements<int64_t>().end(), 0);
            return counted;
          },
          [&](const ops::Dims& dims) {
            return Tensor::ofIntegers(dims.element, shape, evaluate(dims.values, {}));
          },
          [&](const ops::Apply&) { return elementwise(); },
          [&](const ops::Cast&) { return elementwise(); },
          [&](const ops::Elementwise&) { return elementwise(); },
          [&](const ops::Reshape&) { return in[0].reshaped(shape); },
          [&](const ops::Transpose& o) { return reference::transpose(in[0], o.perm); },
          [&](const ops::Broadcast&) { return reference::broadcast(in[0], shape); },
          [&](const ops::Slice& o) { return reference::slice(o, in[0]); },
          [&](const ops::Concat& o) { return reference::concat(o, in, shape); },
          [&](const ops::Gather& o) { return reference::gather(o, in, shape); },
          [&](const ops::Reduce& o) { return reference::reduce(o, in[0], shape); },
          [&](const ops::Pool& o) { return reference::pool(o, in[0], shape); },
          [&](const ops::FullyConnected& o) { return reference::fullyConnected(o, in); },
          [&](const ops::Conv& o) { return reference::conv(o, in, shape); },
          [&](const ops::Softmax& o) { return reference::softmax(o, in[0]); },
          [&](const ops::Norm& o) { return reference::norm(o, in); },
          [&](const ops::Attention& o) { return reference::attention(o, in); },
          [&](const ops::Entropy&) {
            std::random_device source;
            const auto bits = std::uniform_int_distribution<int64_t>(INT64_MIN, INT64_MAX)(source);
            return Tensor::ofIntegers(ElementType::U64, {}, {&bits, 1});
          },
          [&](const ops::Bitcast& o) { return reference::bitcast(in[0], o.to); },
          [&](const ops::Scatter& o) { return reference::scatter(o, in); },
          [&](const ops::Cumulative& o) { return reference::cumulative(o, in[0]); },
          [&](const ops::TopK& o) { return reference::topK(o, in[0], shape); },
          [&](const ops::Fourier& o) { return reference::fourier(o, in[0]); },
          [&](const ops::Determinant&) { return reference::determinant(in[0], shape); },
          [&](const ops::NonZero&) { return reference::nonZero(in[0]); },
          [&](const ops::NonMaxSuppression&) { return reference::nonMaxSuppression(in); },
          [&](const ops::Pack&) {
            return Tensor::holding(type.container, type.element, {in.begin(), in.end()});
          },
          [&](const ops::Splice&) { return reference::splice(in); },
          [&](const ops::Length&) {
            return Tensor::ofIntegers(ElementType::I64, {}, Extents{std::ssize(in[0].items())});
          },
          [&](const ops::Item&) { return reference::item(in); },
          [&](const ops::Join& o) { return reference::join(o, in[0]); },
          [](const auto& other) -> Tensor { fail("{} may have several results", other.kName); },
      },
      op);
}

std::vector<Tensor> runGraph(const Graph& graph, std::span<const Tensor> inputs, Bindings outer,
                             const InterpreterHooks& hooks);

// Bodies keep their symbols, because a branch that isn't taken may make no sense for these values.
std::vector<Tensor> runBodies(const Op& op, std::span<const Tensor> operands,
                              const Bindings& bindings, const InterpreterHooks& hooks) {
  const std::vector<Body> bodies = bodiesOf(op);
  return runControlFlow(op, operands, bindings, [&](size_t body, std::span<const Tensor> inputs) {
    return runGraph(*bodies[body], inputs, bindings, hooks);
  });
}

std::vector<Tensor> runGraph(const Graph& graph, std::span<const Tensor> inputs, Bindings outer,
                             const InterpreterHooks& hooks) {
  Bindings bindings = bindInputs(graph, inputs, std::move(outer));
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
    return --held.readsLeft == 0 ? std::move(held.tensor) : held.tensor;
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
    std::vector<Tensor> operands;
    for (const Value operand : operation->operands()) operands.push_back(read(operand));
    const Op& op = operation->op();
    std::vector<Tensor> results =
        withErrorContext([&] { return operation->describe(); },
                         [&] {
                           if (isControlFlow(op)) return runBodies(op, operands, bindings, hooks);
                           const Op bound = substitute(op, bindings);
                           return hooks.evaluate ? hooks.evaluate(*operation, bound, operands)
                                                 : evaluateOp(bound, operands);
                         });
    if (isDynamic(op)) bindResults(*operation, results, bindings);
    if (hooks.observe) hooks.observe(*operation, results, bindings);
    for (size_t i = 0; i < results.size(); ++i) define(operation->result(i), std::move(results[i]));
  }
  std::vector<Tensor> outputs;
  for (const NamedValue& output : graph.outputs()) outputs.push_back(read(output.value));
  return outputs;
}

}  // namespace

std::vector<Tensor> evaluateOp(const Op& op, std::span<const Tensor> operands) {
  if (isControlFlow(op)) return runBodies(op, operands, {}, {});
  std::vector<Type> types;
  for (const Tensor& operand : operands) types.push_back(operand.type());
  std::vector<Requirement> none;
  const Type type = inferTypes(op, types, none)[0];
  if (std::holds_alternative<ops::Unique>(op)) return reference::unique(operands[0]);
  return {evaluateSingle(op, operands, type)};
}

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs,
                              const InterpreterHooks& hooks) {
  std::vector<Tensor> outputs = runGraph(graph, inputs, {}, hooks);
  // An output is copied so that writing to it can't change a constant or an input.
  for (Tensor& output : outputs) output = output.clone();
  return outputs;
}

}  // namespace mir
