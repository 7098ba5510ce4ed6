// The generator's random shapes and operands.

#include <utility>

#include "generator/generator.h"
#include "mir/builder.h"
#include "mir/ir/axes.h"

namespace mir::test {

// Kernels change their ways at multiples of a vector.
int64_t Generator::number() {
  if (recipe_.largest <= 6 || oneIn(3)) return 1 + below(6);
  const int64_t size = 1 + below(oneIn(6) ? 8 * recipe_.largest : recipe_.largest);
  return oneIn(2) ? size : (size + 15) / 16 * 16 + pick({0, 0, 1, -1});
}

Dim Generator::extent() {
  if (!scope().dataSymbols.empty() && oneIn(4)) return pick(scope().dataSymbols);
  if (oneIn(3)) return Dim::symbol(pick({"a", "b", "c"}));
  return oneIn(recipe_.manyEmpty ? 5 : 60) ? 0 : number();
}

Dim Generator::knownExtent() {
  Dim chosen = extent();
  if (chosen.symbolName() && symbols_.fromDataIn(chosen).empty()) input({chosen}, ElementType::F32);
  return chosen;
}

Shape Generator::randomShape(int64_t rank) {
  Shape shape(rank);
  for (Dim& each : shape) each = extent();
  return shape;
}

Shape Generator::broadcastable(Shape shape) {
  if (oneIn(3)) return shape;
  shape.erase(shape.begin(), shape.begin() + below(shape.size() + 1));
  for (Dim& each : shape) each = each == 1 && oneIn(4) ? extent() : oneIn(3) ? 1 : each;
  return shape;
}

Axes Generator::permutation(int64_t rank) {
  Axes perm = identityPermutation(rank);
  for (int64_t i = rank; i > 1; --i) std::swap(perm[i - 1], perm[below(i)]);
  return perm;
}

int64_t Generator::axisOf(Value x) {
  need(x.rank() > 0);
  return oneIn(2) ? x.rank() - 1 : below(x.rank());
}

// An input's extents are numbers and its own symbols. An extent from data is cut from a longer
// axis, and any other formula is had by broadcasting.
Value Generator::input(const Shape& shape, ElementType element) {
  const auto isFromData = [&](const Dim& each) { return !symbols_.fromDataIn(each).empty(); };
  Shape declared = shape;
  for (Dim& each : declared) {
    if (isFromData(each)) {
      each = symbols_.largest(each);
    } else if (!each.isConstant() && !each.symbolName()) {
      each = 1;
    }
  }
  need(isAffordable(declared));
  Value value = scope().addModelInput({element, declared});
  for (int64_t axis = 0; axis < value.rank(); ++axis) {
    if (isFromData(shape[axis])) value = slice(value, axis, 0, shape[axis]);
  }
  return broadcastTo(value, shape);
}

Value Generator::weight(const Shape& shape, ElementType element) {
  need(isAffordable(shape, kWeightsFactor));
  const std::optional<Extents> known = staticExtents(shape);
  if (!known) return input(shape, element);
  const Outliers outliers = {.extremeIntegers = recipe_.extremeIntegers};
  return constant(graph(), randomTensor(*this, element, *known, outliers));
}

Value Generator::weightOrInput(const Shape& shape, ElementType element) {
  return oneIn(2) ? weight(shape, element) : input(shape, element);
}

Value Generator::operand(Shape shape, ElementType element) {
  for (const Value value : scope().pool) {
    if (value.type() == Type{element, shape} && oneIn(3)) return value;
  }
  if (shape.size() > 1 && oneIn(4)) {
    const Axes perm = permutation(std::ssize(shape));
    return transpose(operand(permuted(shape, perm), element), inverse(perm));
  }
  if (!shape.empty() && shape.back().isConstant() && oneIn(10)) {
    const Dim length = std::exchange(shape.back(), shape.back() * 2 + 1);
    return slice(weightOrInput(shape, element), std::ssize(shape) - 1, 1, length, 1 + below(2));
  }
  return weightOrInput(shape, element);
}

Value Generator::partner(Value x) { return operand(broadcastable(x.shape()), x.element()); }

Value Generator::exactOperand(const Shape& shape, ElementType element) {
  const Value value = operand(shape, element);
  return scope().isExact(value) ? value : input(shape, element);
}

}  // namespace mir::test
