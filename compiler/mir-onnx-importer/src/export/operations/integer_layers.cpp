// Integer layers, as float ones between DequantizeLinear and QuantizeLinear. One whose sums are not
// scaled at once becomes MatMulInteger or ConvInteger.

#include "export/operations/operations.h"
#include "mir/builder.h"
#include "mir/ir/quantization.h"
#include "mir/support/format.h"

namespace mir::onnx::exporting {
namespace {

using enum ElementType;

constexpr size_t kFirstExtra = 4;

// The axes of the result along which each operand's scale and zero point may vary, and the axis of
// the weights that the second is.
struct Roles {
  AxisRange ofInput;
  AxisRange ofWeights;
  int64_t weightAxis;
};

struct Scales {
  Emitted ofInput;
  Emitted ofWeights;
};

// Absorbs f32(sums) * (the input's scale * the weights'), if the epilogue begins so.
std::optional<Scales> absorbScales(FormulaWriter& epilogue, int64_t rank, const Roles& roles) {
  FormulaWriter ahead = epilogue;
  const auto conversion = ahead.next(Function::Cast);
  if (!conversion || ahead.instruction(conversion->result).type != F32) return std::nullopt;
  ahead.absorb(*conversion);
  const auto scaling = ahead.next(Function::Mul);
  if (!scaling || ahead.instruction(scaling->other).function != Function::Mul) return std::nullopt;
  const std::span<const int> factors = ahead.instruction(scaling->other).arguments();
  const Scales scales = {epilogue.describe(factors[0]), epilogue.describe(factors[1])};
  if (!variesOnlyAlong(scales.ofInput.type.shape, rank, roles.ofInput) ||
      !variesOnlyAlong(scales.ofWeights.type.shape, rank, roles.ofWeights))
    return std::nullopt;
  epilogue.absorb(*scaling);
  return scales;
}

// The two operands as floats.
std::array<Name, 2> dequantizeOperands(Emitter& out, const Operation& layer, const Scales& scales,
                                       const Roles& roles) {
  const auto operand = [&](size_t index) { return emitted(layer.operand(index)); };
  const auto alongWeights = [&](Emitted parameter) {
    const Dim count = product(parameter.type.shape);
    Shape shape(count == 1 ? 0 : layer.operand(1).rank() - roles.weightAxis, 1);
    if (!shape.empty()) shape[0] = count;
    if (!parameter.value)
      parameter.given = out.reshape(parameter.given, parameter.type.shape, shape);
    parameter.type.shape = shape;
    return parameter;
  };
  // onnxruntime would fuse a DequantizeLinear by rows into a product that then refuses to run.
  const bool isByRow =
      product(scales.ofInput.type.shape) != 1 || product(layer.operand(2).shape()) != 1;
  const auto emitInput = isByRow ? spellOutQuantization : emitQuantization;
  return {emitInput(out, Function::Dequantize, operand(0), scales.ofInput, operand(2)),
          emitQuantization(out, Function::Dequantize, operand(1), alongWeights(scales.ofWeights),
                           alongWeights(operand(3)))};
}

// The inputs of MatMulInteger and ConvInteger.
std::vector<Name> integerInputs(Emitter& out, const Operation& layer) {
  const auto flattened = [&](Value zeroPoint) {
    const Dim count = product(zeroPoint.shape());
    return out.reshape(out[zeroPoint], zeroPoint.shape(), count == 1 ? Shape() : Shape{count});
  };
  if (product(layer.operand(2).shape()) != 1)
    fail("ONNX's runtimes take no integer sums with a zero point for each row");
  return {out[layer.operand(0)], out[layer.operand(1)], flattened(layer.operand(2)),
          flattened(layer.operand(3))};
}

}  // namespace

Name emit(Emitter& out, const ops::IntegerProduct& op, const Operation& operation) {
  const Shape& shape = operation.result().shape();
  const int64_t rank = std::ssize(shape);
  const Roles roles = {.ofInput = {0, rank - 1}, .ofWeights = {rank - 1, rank}, .weightAxis = 1};
  FormulaWriter epilogue(out, op.epilogue, operation, kFirstExtra);
  const std::optional<Scales> scales = absorbScales(epilogue, rank, roles);
  if (!scales)
    return epilogue.finish(out.node("MatMulInteger", integerInputs(out, operation)), shape);
  const auto [a, b] = dequantizeOperands(out, operation, *scales, roles);
  const Name bias = rank == 2 ? epilogue.absorbVector(Function::Add, shape, 1) : Name();
  const Name raw = bias.empty() ? out.node("MatMul", {a, b}) : out.node("Gemm", {a, b, bias});
  return epilogue.finish(raw, shape);
}

Name emit(Emitter& out, const ops::IntegerConv& op, const Operation& operation) {
  const Shape& shape = operation.result().shape();
  const Roles roles = {.ofInput = {0, 1}, .ofWeights = {1, 2}, .weightAxis = 0};
  FormulaWriter epilogue(out, op.epilogue, operation, kFirstExtra);
  if (const std::optional<Scales> scales = absorbScales(epilogue, std::ssize(shape), roles)) {
    const auto [x, weights] = dequantizeOperands(out, operation, *scales, roles);
    const Emitted input = {.type = {F32, operation.operand(0).shape()}, .given = x};
    const ops::Conv conv = {.window = op.window, .groups = op.groups};
    return epilogue.finish(emitConv(out, input, weights, conv, shape, epilogue), shape);
  }
  Shape pads = op.window.padsBefore;
  pads.insert(pads.end(), op.window.padsAfter.begin(), op.window.padsAfter.end());
  const std::optional<Extents> knownPads = staticExtents(pads);
  if (!knownPads) fail("its padding depends on the input's size; fix that with --dim");
  const Attributes attributes = {{"strides", op.window.strides},
                                 {"dilations", op.window.dilations},
                                 {"pads", *knownPads},
                                 {"group", op.groups}};
  return epilogue.finish(out.node("ConvInteger", integerInputs(out, operation), attributes), shape);
}

}  // namespace mir::onnx::exporting
