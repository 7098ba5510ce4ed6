#include "ops/type_checker.h"

#include <algorithm>

#include "mir/ir/axes.h"

namespace mir {
namespace {

[[noreturn]] void failType(std::string_view what, const Type& type, const Type& expected) {
  fail("{} has type {}, but {} is expected", what, type.toString(), expected.toString());
}

}  // namespace

std::vector<ElementType> TypeChecker::elements() const {
  std::vector<ElementType> elements;
  for (const Type& type : operands_) elements.push_back(type.element);
  return elements;
}

std::span<const Type> TypeChecker::take(size_t count) const {
  checkCount("operands", operands_.size(), count);
  return operands_;
}

std::span<const Type> TypeChecker::takeAtLeast(size_t count) const {
  if (operands_.size() < count)
    fail("at least {} operands are expected, not {}", count, operands_.size());
  return operands_;
}

void TypeChecker::requireNonNegative(const Shape& shape) {
  const auto what = [&] {
    return fmt::format("the extents {} can't be negative", toString(shape));
  };
  for (const Dim& extent : shape) require(0, Relation::AtMost, extent, what);
}

void TypeChecker::requireBroadcast(const Shape& from, const Shape& to, const auto& what) {
  if (from.size() > to.size()) throw Error(what());
  for (size_t i = 1; i <= from.size(); ++i)
    require(from[from.size() - i], Relation::BroadcastsTo, to[to.size() - i], what);
}

void TypeChecker::requireBroadcast(const Shape& from, const Shape& to) {
  requireBroadcast(from, to, [&] {
    return fmt::format("the shape {} must broadcast to {}", toString(from), toString(to));
  });
}

Shape TypeChecker::broadcast(const Shape& a, const Shape& b) {
  const auto what = [&] {
    return fmt::format("the shapes {} and {} must broadcast together", toString(a), toString(b));
  };
  Shape shape = broadcastShapes(a, b);
  requireBroadcast(a, shape, what);
  requireBroadcast(b, shape, what);
  return shape;
}

Shape TypeChecker::broadcast(std::span<const Type> types) {
  Shape shape;
  for (const Type& type : types) shape = broadcast(shape, type.shape);
  return shape;
}

Type TypeChecker::applyEpilogue(Type raw, const Formula& epilogue, size_t firstExtra) {
  if (epilogue.empty()) {
    take(firstExtra);
    return raw;
  }
  std::vector<ElementType> elements = {raw.element};
  for (const Type& extra : operands_.subspan(firstExtra)) {
    requireBroadcast(extra.shape, raw.shape);
    elements.push_back(extra.element);
  }
  checkFormulaOperands(epilogue, elements);
  return {epilogue.resultType(), std::move(raw.shape)};
}

void checkArrays(std::span<const Type> types) {
  for (const Type& type : types) {
    if (type.container != Container::None) fail("a tensor is expected, not {}", type.toString());
  }
}

void checkFloat(const Type& type) {
  if (!isFloat(type.element)) fail("a float type is expected, not {}", type.toString());
}

void checkNumeric(const Type& type) {
  if (type.element == ElementType::Bool)
    fail("a numeric type is expected, not {}", type.toString());
}

void checkSameElement(const Type& a, const Type& b) {
  if (a.element != b.element)
    fail("the operands have different element types, {} and {}", a.toString(), b.toString());
}

void checkAxis(int64_t axis, const Type& type) {
  if (axis < 0 || axis >= type.rank()) fail("{} has no axis {}", type.toString(), axis);
}

void checkPermutation(const Axes& perm, int64_t rank) {
  const Axes identity = identityPermutation(rank);
  if (!std::is_permutation(perm.begin(), perm.end(), identity.begin(), identity.end()))
    fail("perm {} is not a permutation of {} axes", listOf(perm), rank);
}

void checkFormulaOperands(const Formula& formula, std::span<const ElementType> operands) {
  if (formula.instructions().size() > kMaxFormulaLength || operands.size() > kMaxFormulaOperands) {
    fail("a formula may have at most {} registers and {} operands", kMaxFormulaLength,
         kMaxFormulaOperands);
  }
  for (const Instruction& instruction : formula.instructions()) {
    if (instruction.kind != Instruction::Kind::Operand) continue;
    const auto index = static_cast<size_t>(instruction.operand);
    if (index >= operands.size() || operands[index] != instruction.type) {
      fail("the formula's operand {} is missing or is not of type {}", instruction.operand,
           nameOf(instruction.type));
    }
  }
}

void checkCount(std::string_view what, size_t count, size_t expected) {
  if (count != expected) fail("{} {} are expected, not {}", expected, what, count);
}

void checkSameType(std::string_view what, const Type& type, const Type& expected) {
  if (type != expected) failType(what, type, expected);
}

void checkSameButForExtents(std::string_view what, const Type& type, const Type& expected) {
  if (type.element != expected.element || type.container != expected.container ||
      type.rank() != expected.rank()) {
    failType(what, type, expected);
  }
}

}  // namespace mir
