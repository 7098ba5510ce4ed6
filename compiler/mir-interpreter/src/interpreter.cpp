#include "mir/interpreter.h"

#include <numeric>
#include <unordered_map>

#include "mir/support/format.h"
#include "operations.h"

namespace mir {
namespace {

Tensor evaluateSingle(const Op& op, std::span<const Tensor> in, const Type& type) {
  const Extents shape = evaluate(type.shape, {});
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
      },
      op);
}

}  // namespace

std::vector<Tensor> evaluateOp(const Op& op, std::span<const Tensor> operands) {
  std::vector<Type> types;
  for (const Tensor& operand : operands) types.push_back(operand.type());
  std::vector<Requirement> none;
  return {evaluateSingle(op, operands, inferTypes(op, types, none)[0])};
}

std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs) {
  const Bindings bindings = bindInputs(graph, inputs);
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
  }
  for (const Operation* operation : graph.operations()) {
    if (operation->as<ops::Input>() != nullptr) continue;
    std::vector<Tensor> operands;
    for (const Value operand : operation->operands()) operands.push_back(read(operand));
    std::vector<Tensor> results = withErrorContext(
        [&] { return operation->describe(); },
        [&] { return evaluateOp(substitute(operation->op(), bindings), operands); });
    for (size_t i = 0; i < results.size(); ++i) define(operation->result(i), std::move(results[i]));
  }
  // An output is copied so that writing to it can't change a constant or an input.
  std::vector<Tensor> outputs;
  for (const NamedValue& output : graph.outputs()) {
    const Tensor tensor = read(output.value);
    outputs.push_back(reference::broadcast(tensor, tensor.shape()));
  }
  return outputs;
}

}  // namespace mir
