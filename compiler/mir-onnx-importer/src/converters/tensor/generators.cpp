// Operators that make tensors out of attributes and shapes.

#include <algorithm>
#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/dims/limits.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/dynamic_extents.h"

namespace mir::onnx {
namespace {

Tensor constantValue(const Node& node) {
  if (node.hasAttribute("value_float"))
    return Tensor::ofReals(ElementType::F32, {}, std::array{node.number("value_float")});
  if (node.hasAttribute("value_int"))
    return Tensor::ofIntegers(ElementType::I64, {}, std::array{node.integer("value_int")});
  if (node.hasAttribute("value_floats")) {
    const std::vector<double> values = node.numbers("value_floats");
    return Tensor::ofReals(ElementType::F32, {std::ssize(values)}, values);
  }
  if (node.hasAttribute("value_ints")) {
    const std::vector<int64_t> values = node.integers("value_ints");
    return Tensor::ofIntegers(ElementType::I64, {std::ssize(values)}, values);
  }
  if (node.hasAttribute("sparse_value")) return node.tensor("sparse_value");
  if (!node.hasAttribute("value")) fail("only numeric constants are supported");
  return node.tensor("value");
}

Value lowerConstantOfShape(const Node& node) {
  const Tensor value =
      node.hasAttribute("value") ? node.tensor("value").reshaped({}) : Tensor(ElementType::F32, {});
  return broadcastTo(constant(node.graph(), value), node.extents(0));
}

Value lowerShape(const Node& node) {
  const Shape& shape = node.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t start = clamped(node.integer("start", 0));
  const int64_t end = std::max(start, clamped(node.integer("end", rank)));
  return dims(node.graph(), {shape.begin() + start, shape.begin() + end}, {end - start});
}

// The scalar in terms of the symbols, if it is known to be a whole number.
std::optional<Dim> wholeNumberIn(Value x) {
  if (isInteger(x.element())) return knownElements(x).at(0);
  if (const std::optional<Tensor> known = tryEvaluate(x)) {
    constexpr double kExactIntegerLimit = 0x1p53;
    const double value = known->toReals().at(0);
    if (std::abs(value) < kExactIntegerLimit && value == std::trunc(value))
      return static_cast<int64_t>(value);
  }
  if (x.definedBy<ops::Cast>() == nullptr || bitsOf(x.element()) < 32) return std::nullopt;
  const Value source = x.producer().operand(0);
  return isInteger(source.element()) ? wholeNumberIn(source) : std::nullopt;
}

Dim rangeLength(const Node& node, Value start, Value limit, Value delta) {
  const std::optional<Dim> first = wholeNumberIn(start);
  const std::optional<Dim> end = wholeNumberIn(limit);
  const std::optional<Dim> step = wholeNumberIn(delta);
  if (step == Dim(0)) fail("delta can't be 0");
  const auto isModest = [](const std::optional<Dim>& number) {
    constexpr int64_t kLimit = int64_t{1} << 40;
    return number && !hasNumberAbove(*number, kLimit);
  };
  if (isModest(first) && isModest(end) && isModest(step))
    return max(-floorDiv(*first - *end, *step), 0);
  if (isInteger(start.element())) {
    const auto wide = [](Value x) { return cast(x, ElementType::I64); };
    requireAtRunTime(node, apply(Function::Not, {equal(delta, scalarLike(delta, 0))}),
                     "delta can't be 0");
    return measure(node, countSteps(wide(start), wide(limit), wide(delta)));
  }
  const Value span = cast(limit, ElementType::F64) - cast(start, ElementType::F64);
  const Value steps = apply(Function::Ceil, {span / cast(delta, ElementType::F64)});
  return measure(node, apply(Function::Relu, {steps}));
}

Value lowerRange(const Node& node) {
  const Value start = reshape(node.input(0), {});
  const Value delta = reshape(node.input(2), {});
  const Dim length = rangeLength(node, start, reshape(node.input(1), {}), delta);
  const ElementType wide = accumulatorOf(start.element());
  return cast(cast(start, wide) + cast(iota(node.graph(), length), wide) * cast(delta, wide),
              start.element());
}

Value lowerEyeLike(const Node& node) {
  const Value x = inputOfRank(node, 0, 2);
  const Value offsets =
      positionsAlong(node.graph(), x.shape(), 1) - positionsAlong(node.graph(), x.shape(), 0);
  return cast(equal(offsets, dimValue(node.graph(), node.integer("k", 0))),
              node.elementType("dtype", x.element()));
}

Value lowerOneHot(const Node& node) {
  const int64_t rank = node.input(0).rank() + 1;
  const int64_t axis = normalisedAxis(node.integer("axis", -1), rank);
  const std::optional<Dim> known = wholeNumberIn(reshape(node.input(1), {}));
  const Dim depth = known ? *known : measure(node, node.input(1));
  Value index = unsqueeze(cast(node.input(0), ElementType::I64), axis);
  if (node.version() >= 11)
    index = select(less(index, scalarLike(index, 0)), index + extentLike(index, depth), index);
  const Value values = reshape(node.input(2), {2});
  const Value isHot = equal(index, alongAxis(iota(node.graph(), depth), axis, rank));
  return select(isHot, pick(values, 0, 1), pick(values, 0, 0));
}

}  // namespace

std::vector<Converter> generatorConverters() {
  return {
      {"Constant", 1, [](const Node& n) { return constant(n.graph(), constantValue(n)); }},
      {"ConstantOfShape", 9, lowerConstantOfShape},
      {"Shape", 1, lowerShape},
      {"Size", 1, [](const Node& n) { return dimValue(n.graph(), product(n.input(0).shape())); }},
      {"Range", 11, lowerRange},
      {"EyeLike", 9, lowerEyeLike},
      {"OneHot", 9, lowerOneHot},
  };
}

}  // namespace mir::onnx
