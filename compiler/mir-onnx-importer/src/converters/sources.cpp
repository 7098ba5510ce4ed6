// Operators that make tensors out of attributes and shapes.

#include <algorithm>
#include <cmath>

#include "converters/converters.h"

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
  if (!node.hasAttribute("value")) fail("only dense, numeric constants are supported");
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

template <class T>
T onlyElement(const std::vector<T>& values) {
  if (values.size() != 1) fail("start, limit and delta must be scalars");
  return values[0];
}

Dim rangeLength(const Node& node) {
  if (isInteger(node.input(0).element())) {
    const Dim delta = onlyElement(node.extents(2));
    if (delta == 0) fail("delta can't be 0");
    return max(-floorDiv(onlyElement(node.extents(0)) - onlyElement(node.extents(1)), delta), 0);
  }
  const auto real = [&](size_t index) { return onlyElement(node.constant(index).toReals()); };
  const double length = std::ceil((real(1) - real(0)) / real(2));
  if (!(length < 0x1p62)) fail("the range is endless");
  return static_cast<int64_t>(std::max(length, 0.0));
}

Value lowerRange(const Node& node) {
  const ElementType type = node.input(0).element();
  const ElementType wide = accumulatorOf(type);
  const Value steps = cast(iota(node.graph(), rangeLength(node)), wide);
  return cast(cast(node.input(0), wide) + steps * cast(node.input(2), wide), type);
}

}  // namespace

std::vector<Converter> sourceConverters() {
  return {
      {"Constant", 1, [](const Node& n) { return constant(n.graph(), constantValue(n)); }},
      {"ConstantOfShape", 9, lowerConstantOfShape},
      {"Shape", 1, lowerShape},
      {"Size", 1, [](const Node& n) { return dimValue(n.graph(), product(n.input(0).shape())); }},
      {"Range", 11, lowerRange},
  };
}

}  // namespace mir::onnx
