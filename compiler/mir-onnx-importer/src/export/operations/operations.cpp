#include "export/operations/operations.h"

#include "export/formula_writer.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir::onnx::exporting {
namespace {

Name emit(Emitter& out, const ops::Iota& op, const Operation& /*operation*/) {
  return out.node("Range", {out.extent(0), out.extent(op.extent), out.extent(1)});
}

Name emit(Emitter& out, const ops::Dims& op, const Operation& operation) {
  const Name values = op.shape.empty()
                          ? out.extent(op.values[0])
                          : out.reshape(out.extents(op.values), {std::ssize(op.values)},
                                        operation.result().shape());
  return out.cast(values, ElementType::I64, op.element);
}

Name emit(Emitter& out, const ops::Reshape& op, const Operation& operation) {
  return out.reshape(out[operation.operand(0)], operation.operand(0).shape(), op.shape);
}

Name emit(Emitter& out, const ops::Transpose& op, const Operation& operation) {
  return out.transpose(out[operation.operand(0)], op.perm);
}

Name emit(Emitter& out, const ops::Broadcast& op, const Operation& operation) {
  return out.node("Expand", {out[operation.operand(0)], out.extents(op.shape)});
}

Name emit(Emitter& out, const ops::Slice& op, const Operation& operation) {
  return out.slice(out[operation.operand(0)], op.axis, op.start, op.extent, op.step);
}

Name emit(Emitter& out, const ops::Concat& op, const Operation& operation) {
  return out.node("Concat", out.namesOf(operation.operands()), {{"axis", op.axis}});
}

Name emit(Emitter& out, const ops::Cumulative& op, const Operation& operation) {
  if (op.kind != ops::Reduction::Sum) fail("only a cumulative sum can be written as ONNX");
  return out.node("CumSum", {out[operation.operand(0)], out.extent(op.axis)});
}

Name emit(Emitter& out, const ops::Fourier& op, const Operation& operation) {
  const Value x = operation.operand(0);
  Name result = out.node("DFT", {out[x], "", out.extent(-2)}, {{"inverse", op.inverse ? 1 : 0}});
  if (!op.inverse) return result;
  // ONNX's inverse divides by the length.
  return out.node("Mul",
                  {result, out.cast(out.extent(x.extent(-2)), ElementType::I64, x.element())});
}

Name emit(Emitter& out, const ops::Determinant& /*op*/, const Operation& operation) {
  return out.node("Det", {out[operation.operand(0)]});
}

Name emit(Emitter& out, const ops::Reduce& op, const Operation& operation) {
  using enum ops::Reduction;
  const std::map<ops::Reduction, std::string> types = {{Sum, "ReduceSum"},
                                                       {Mean, "ReduceMean"},
                                                       {Product, "ReduceProd"},
                                                       {Min, "ReduceMin"},
                                                       {Max, "ReduceMax"}};
  const Name x = out[operation.operand(0)];
  return op.axes.empty() ? x : out.node(types.at(op.kind), {x, out.integers(op.axes)});
}

Name emit(Emitter& out, const ops::Softmax& op, const Operation& operation) {
  return out.node(op.log ? "LogSoftmax" : "Softmax", {out[operation.operand(0)]},
                  {{"axis", op.axis}});
}

Name decomposedNorm(Emitter& out, const ops::Norm& op, Value x) {
  const ElementType wide = accumulatorOf(x.element());
  const auto mean = [&](const Name& of) {
    return out.node("ReduceMean", {of, out.integers({-1})});
  };
  Name deviation = out.cast(out[x], x.element(), wide);
  if (op.centered) deviation = out.node("Sub", {deviation, mean(deviation)});
  const Name variance = mean(out.node("Pow", {deviation, out.number(2, wide)}));
  const Name standardDeviation =
      out.node("Sqrt", {out.node("Add", {variance, out.number(op.epsilon, wide)})});
  return out.cast(out.node("Div", {deviation, standardDeviation}), wide, x.element());
}

Name emit(Emitter& out, const ops::Norm& op, const Operation& operation) {
  const Value x = operation.operand(0);
  const Shape& shape = operation.result().shape();
  FormulaWriter epilogue(out, op.epilogue, operation, /*firstExtra=*/1);
  Name weight;
  if (op.centered && x.element() != ElementType::F64)
    weight = epilogue.absorbVector(Function::Mul, shape, shape.size() - 1);
  if (weight.empty()) return epilogue.finish(decomposedNorm(out, op, x), shape);
  std::vector<Name> inputs = {out[x], weight};
  if (Name bias = epilogue.absorbVector(Function::Add, shape, shape.size() - 1); !bias.empty())
    inputs.push_back(std::move(bias));
  const Attributes attributes = {{"axis", -1}, {"epsilon", static_cast<float>(op.epsilon)}};
  return epilogue.finish(out.node("LayerNormalization", inputs, attributes), shape);
}

template <class Other>
Name emit(Emitter& out, const Other& /*op*/, const Operation& operation) {
  std::vector<ElementType> types;
  for (const Value operand : operation.operands()) types.push_back(operand.element());
  const std::optional<Formula> formula = formulaOf(operation.op(), types);
  if (!formula) fail("{} can't be written as ONNX; --emit mir keeps it", Other::kName);
  return FormulaWriter(out, *formula, operation.operands()).finish({}, operation.result().shape());
}

}  // namespace

void emitOperation(Emitter& out, const Operation& operation) {
  if (operation.as<ops::Input>() != nullptr || operation.as<ops::Constant>() != nullptr) return;
  out.setOrigin(operation);
  const std::vector<Name> results = std::visit(
      [&](const auto& op) { return std::vector<Name>{emit(out, op, operation)}; }, operation.op());
  for (size_t i = 0; i < results.size(); ++i) out.define(operation.result(i), results[i]);
}

}  // namespace mir::onnx::exporting
