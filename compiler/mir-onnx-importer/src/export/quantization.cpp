#include "export/quantization.h"

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/ir/quantization.h"

namespace mir::onnx::exporting {
namespace {

using enum ElementType;

// As a scalar, or a vector of `count`.
Name asParameter(Emitter& out, const Emitted& given, const std::optional<Dim>& count) {
  const Shape shape = count ? Shape{*count} : Shape();
  const bool isRepeated = count && product(given.type.shape) != *count;
  const std::optional<Extents> extents = staticExtents(shape);
  const auto* known = given.value ? given.value.definedBy<ops::Constant>() : nullptr;
  if (known == nullptr || !extents) {
    if (!isRepeated) return out.reshape(given.name(out), given.type.shape, shape);
    return out.node("Expand",
                    {out.reshape(given.name(out), given.type.shape, {}), out.extents(shape)});
  }
  Tensor parameter(given.type.element, *extents);
  for (int64_t i = 0; i < parameter.size(); ++i)
    parameter.set(i, known->value.at(isRepeated ? 0 : i));
  return out.constant(parameter);
}

}  // namespace

Name spellOutQuantization(Emitter& out, Function function, const Emitted& x, const Emitted& scale,
                          const Emitted& zeroPoint) {
  const ElementType integers = zeroPoint.type.element;
  const Name zero = out.cast(zeroPoint.name(out), integers, F32);
  if (function == Function::Dequantize)
    return out.node(
        "Mul", {out.node("Sub", {out.cast(x.name(out), integers, F32), zero}), scale.name(out)});
  const auto [lowest, highest] = rangeOf(integers);
  const Name steps = out.node("Round", {out.node("Div", {x.name(out), scale.name(out)})});
  const Name clamped = out.node(
      "Clip", {out.node("Add", {steps, zero}), out.number(lowest, F32), out.number(highest, F32)});
  return out.cast(clamped, F32, integers);
}

Name emitQuantization(Emitter& out, Function function, const Emitted& x, const Emitted& scale,
                      const Emitted& zeroPoint) {
  const Shape parameters = broadcastShapes(scale.type.shape, zeroPoint.type.shape);
  const int64_t rank = x.type.rank();
  if (!isByte(zeroPoint.type.element) || broadcastShapes(x.type.shape, parameters) != x.type.shape)
    return spellOutQuantization(out, function, x, scale, zeroPoint);
  const auto emitNode = [&](const std::optional<Dim>& count, const Attributes& attributes) {
    return out.node(
        function == Function::Quantize ? "QuantizeLinear" : "DequantizeLinear",
        {x.name(out), asParameter(out, scale, count), asParameter(out, zeroPoint, count)},
        attributes);
  };
  if (variesOnlyAlong(parameters, rank, {})) return emitNode(std::nullopt, {});
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (variesOnlyAlong(parameters, rank, {axis, axis + 1}))
      return emitNode(x.type.shape[axis], {{"axis", axis}});
  }
  return spellOutQuantization(out, function, x, scale, zeroPoint);
}

}  // namespace mir::onnx::exporting
