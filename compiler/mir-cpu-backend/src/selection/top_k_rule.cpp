#include <algorithm>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/passes/expression.h"
#include "selection/selection.h"

namespace mir::cpu {
namespace {

// Whether it is 0, 1, 2... along this axis of `x`, and has no other.
bool countsAlong(Value positions, Value x, int64_t axis) {
  if (!positions || positions.element() != ElementType::I64) return false;
  const int64_t own = axis - (x.rank() - positions.rank());
  if (own < 0 || positions.extent(own) != x.extent(axis) ||
      product(positions.shape()) != x.extent(axis))
    return false;
  if (positions.definedBy<ops::Reshape>() != nullptr) positions = positions.producer().operand(0);
  if (positions.definedBy<ops::Iota>() != nullptr) return true;
  const auto* constant = positions.definedBy<ops::Constant>();
  return constant != nullptr &&
         constant->value.toIntegers() == identityPermutation(constant->value.size());
}

bool isLastPosition(const Expression& number, const Dim& extent) {
  if (const std::optional<double> known = number.number())
    return extent.isConstant() && *known == static_cast<double>(*extent.constant() - 1);
  const auto* dims = number.value() ? number.value().definedBy<ops::Dims>() : nullptr;
  return dims != nullptr && dims->values == std::vector{extent - 1};
}

bool isNeverEmpty(Value x, int64_t axis) {
  const std::vector<Requirement>& known = x.graph().requirements();
  const auto saysSo = [&](const Requirement& each) {
    return each.left == 1 && each.right == x.extent(axis) &&
           each.relation == Requirement::Relation::AtMost;
  };
  return provablyAtMost(1, x.extent(axis)) || std::any_of(known.begin(), known.end(), saysSo);
}

}  // namespace

// Reduce(Min, Select(x == Reduce(Max, x) or IsNaN(x), positions, last))
Rewrite chooseTopK(Operation& root) {
  const auto* first = root.as<ops::Reduce>();
  if (first == nullptr || first->kind != ops::Reduction::Min || first->axes.size() != 1)
    return noMatch();
  const Expression choice(root.operand(0));
  if (!choice.is(Function::Select)) return noMatch();
  Expression isBest = choice.argument(0);
  Value testedForNaN;
  if (isBest.is(Function::Or) && isBest.argument(1).is(Function::IsNaN)) {
    testedForNaN = isBest.argument(1).argument(0).value();
    isBest = isBest.argument(0);
  }
  if (!isBest.is(Function::Equal)) return noMatch();
  const Value x = isBest.argument(0).value();
  const Value best = isBest.argument(1).value();
  const auto* extreme = best ? best.definedBy<ops::Reduce>() : nullptr;
  if (!x || extreme == nullptr || best.producer().operand(0) != x || extreme->axes != first->axes)
    return noMatch();
  const bool isMax = extreme->kind == ops::Reduction::Max;
  const int64_t axis = first->axes[0];
  if ((!isMax && extreme->kind != ops::Reduction::Min) || x.element() == ElementType::Bool ||
      x.shape() != root.operand(0).shape() || (isFloat(x.element()) && testedForNaN != x) ||
      !countsAlong(choice.argument(1).value(), x, axis) ||
      !isLastPosition(choice.argument(2), x.extent(axis)) || !isNeverEmpty(x, axis))
    return noMatch();

  // NaN counts as the smallest too, and TopK has it for the largest.
  const bool negates = !isMax && isFloat(x.element());
  const Value rows = moveAxis(negates ? apply(Function::Neg, {x}) : x, axis, x.rank() - 1);
  const Value found = root.graph().add(ops::TopK{.count = 1, .largest = isMax || negates}, {rows});
  return replaced(root, moveAxis(found, x.rank() - 1, axis));
}

}  // namespace mir::cpu
