// Identities that remove work and leave each computation with one spelling.

#include <cmath>

#include "mir/dims/limits.h"
#include "mir/ir/axes.h"
#include "mir/ir/functions.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

bool isExactly(Value value, double expected) {
  const std::optional<double> actual = scalarValue(value);
  return actual == expected;
}

Rewrite replacedByBroadcastOf(const Operation& root, Value value) {
  return replaced(root, broadcastTo(value, root.result().shape()));
}

// The constant that changes nothing as the second operand.
std::optional<double> neutralElement(Function function, ElementType type) {
  if (function == Function::Mul || function == Function::Div || function == Function::Pow) return 1;
  // x + 0 turns -0 into 0, so for floats only subtraction qualifies.
  if (function == Function::Sub || (function == Function::Add && !isFloat(type))) return 0;
  if (type == ElementType::Bool && function == Function::And) return 1;
  if (function == Function::Or || function == Function::Xor) return 0;
  return std::nullopt;
}

// Select(true, x, y), x * 1, x - 0 and the like  ->  x
Rewrite removeIdentityFunction(const Operation& root, Function function) {
  const Value first = root.operand(0);
  if (function == Function::Select) {
    const std::optional<double> condition = scalarValue(first);
    if (!condition) return noMatch();
    return replacedByBroadcastOf(root, root.operand(*condition != 0 ? 1 : 2));
  }
  const std::optional<double> neutral = neutralElement(function, first.element());
  if (!neutral) return noMatch();
  const auto isNeutral = [&](Value x) {
    return isExactly(x, *neutral) && !std::signbit(*scalarValue(x));
  };
  const Value second = root.operand(1);
  if (isNeutral(second)) return replacedByBroadcastOf(root, first);
  if (isCommutative(function) && isNeutral(first)) return replacedByBroadcastOf(root, second);
  return noMatch();
}

Rewrite removeIdentity(Operation& root) {
  if (root.operands().empty()) return noMatch();
  if (const auto* apply = root.as<ops::Apply>())
    return removeIdentityFunction(root, apply->function);
  const Value first = root.operand(0);
  if (root.operands().size() != 1 || first.type() != root.result().type()) return noMatch();
  const auto* transpose = root.as<ops::Transpose>();
  const auto* slice = root.as<ops::Slice>();
  const bool changesNothing =
      root.as<ops::Cast>() != nullptr || root.as<ops::Reshape>() != nullptr ||
      root.as<ops::Broadcast>() != nullptr || root.as<ops::Concat>() != nullptr ||
      (transpose != nullptr && isIdentity(transpose->perm)) ||
      (slice != nullptr && slice->start == 0 && slice->step == 1);
  return changesNothing ? replaced(root, first) : noMatch();
}

// Reshape(Transpose(Reshape(x))), where the Reshapes only merge and restore leading axes, is a
// Transpose of x. PyTorch's dynamo exporter transposes attention's keys this way.
Value transposeBehindReshapes(const Operation& outer) {
  const Value middle = outer.operand(0);
  const auto* swap = middle.definedBy<ops::Transpose>();
  if (swap == nullptr || swap->perm != Axes{0, 2, 1}) return {};
  const Value merged = middle.producer().operand(0);
  if (merged.definedBy<ops::Reshape>() == nullptr) return {};
  Shape shape = outer.result().shape();
  if (shape.size() < 3) return {};
  std::swap(shape[shape.size() - 2], shape.back());
  if (shape.back() != merged.extent(2) || shape[shape.size() - 2] != merged.extent(1)) return {};
  return transposeMatrices(reshape(merged.producer().operand(0), shape));
}

// The operand of a Concat that a Slice takes back out whole.
Value partBehindSlice(const Operation& outer) {
  const auto* slice = outer.as<ops::Slice>();
  const auto* concat = outer.operand(0).definedBy<ops::Concat>();
  if (slice == nullptr || concat == nullptr || slice->axis != concat->axis || slice->step != 1)
    return {};
  Dim start = 0;
  for (const Value part : outer.operand(0).producer().operands()) {
    if (start == slice->start && part.type() == outer.result().type()) return part;
    start = start + part.extent(concat->axis);
  }
  return {};
}

Rewrite mergeViews(Operation& root) {
  if (!isView(root.op())) return noMatch();
  if (root.as<ops::Reshape>() != nullptr) {
    if (const Value transposed = transposeBehindReshapes(root)) return replaced(root, transposed);
  }
  if (const Value part = partBehindSlice(root)) return replaced(root, part);
  const Operation& inner = root.operand(0).producer();
  if (inner.op().index() != root.op().index()) return noMatch();
  const Value source = inner.operand(0);
  if (const auto* outer = root.as<ops::Transpose>()) {
    return replaced(root,
                    transpose(source, permuted(inner.as<ops::Transpose>()->perm, outer->perm)));
  }
  if (const auto* outer = root.as<ops::Slice>()) {
    const ops::Slice& first = *inner.as<ops::Slice>();
    if (first.axis != outer->axis || first.step != 1) return noMatch();
    const Dim start = first.start + outer->start;
    // Along a chain of slices whose starts come from data, the sum would grow without end.
    constexpr size_t kMostTerms = 8;
    if (sizeOf(start).terms > kMostTerms) return declined("the slices' starts make too long a sum");
    return replaced(root, slice(source, first.axis, start, outer->extent, outer->step));
  }
  return replaced(root, withOperand(root, 0, source));
}

// f(Broadcast(x)) -> Broadcast(f(x)), so that a mask is computed at its own size, not the scores'.
Rewrite sinkBroadcast(Operation& root) {
  if (root.as<ops::Apply>() == nullptr && root.as<ops::Cast>() == nullptr) return noMatch();
  std::vector<Value> operands = root.operands();
  for (Value& operand : operands) {
    if (operand.definedBy<ops::Broadcast>() != nullptr) operand = operand.producer().operand(0);
  }
  if (operands == root.operands()) return noMatch();
  return replacedByBroadcastOf(root, root.graph().add(root.op(), std::move(operands)));
}

// Small whole powers become products, which every backend computes far faster.
Rewrite expandPower(Operation& root) {
  if (!root.is(Function::Pow)) return noMatch();
  const Value x = root.operand(0);
  if (isExactly(root.operand(1), 2)) return replacedByBroadcastOf(root, x * x);
  if (isExactly(root.operand(1), 3)) return replacedByBroadcastOf(root, x * x * x);
  return noMatch();
}

}  // namespace

std::vector<Rule> simplifyRules() {
  return {
      {"remove-identity", priority::kSimplify, removeIdentity},
      {"merge-views", priority::kSimplify, mergeViews},
      {"sink-broadcast", priority::kSimplify, sinkBroadcast},
      {"expand-power", priority::kSimplify, expandPower},
  };
}

}  // namespace mir
