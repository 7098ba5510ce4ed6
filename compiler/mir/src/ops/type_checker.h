#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "ir/requirements.h"
#include "mir/ops.h"
#include "mir/support/format.h"

namespace mir {

/// What a type rule works with: the operands' types, and a place for the conditions on their
/// extents that can't be settled yet.
///
/// Each `what` is a function that gives a message, because most conditions hold trivially.
class TypeChecker {
 public:
  using Relation = Requirement::Relation;

  TypeChecker(std::span<const Type> operands, std::vector<Requirement>& requirements)
      : operands_(operands), requirements_(requirements) {}

  std::span<const Type> operands() const { return operands_; }
  std::vector<ElementType> elements() const;
  /// Both throw unless there are that many operands, and return them.
  std::span<const Type> take(size_t count) const;
  std::span<const Type> takeAtLeast(size_t count) const;
  const Type& takeOne() const { return take(1)[0]; }

  /// Throws if the relation can never hold, and records it unless it always does.
  void require(const Dim& left, Relation relation, const Dim& right, const auto& what) {
    if (left == right || (relation == Relation::BroadcastsTo && left == 1)) return;
    if (relation == Relation::AtMost && provablyAtMost(left, right)) return;
    Requirement requirement = {left, relation, right, what()};
    if (!alwaysHolds(requirement)) requirements_.push_back(std::move(requirement));
  }

  /// Requires two extents to be equal, and returns the more informative.
  Dim unify(const Dim& a, const Dim& b, const auto& what) {
    require(a, Relation::Equal, b, what);
    return b.isConstant() ? b : a;
  }

  void requireNonNegative(const Shape& shape);
  void requireBroadcast(const Shape& from, const Shape& to);
  /// The shape to which they all broadcast.
  Shape broadcast(const Shape& a, const Shape& b);
  Shape broadcast(std::span<const Type> types);

  /// The type of `raw` after an epilogue, whose other operands are those from `firstExtra` on.
  Type applyEpilogue(Type raw, const Formula& epilogue, size_t firstExtra);

 private:
  void requireBroadcast(const Shape& from, const Shape& to, const auto& what);

  std::span<const Type> operands_;
  std::vector<Requirement>& requirements_;
};

// Each of these throws unless its name is true.

void checkArrays(std::span<const Type> types);
void checkFloat(const Type& type);
void checkNumeric(const Type& type);
void checkSameElement(const Type& a, const Type& b);
void checkAxis(int64_t axis, const Type& type);
void checkPermutation(const Axes& perm, int64_t rank);
void checkFormulaOperands(const Formula& formula, std::span<const ElementType> operands);
/// `what` is a plural, such as "operands".
void checkCount(std::string_view what, size_t count, size_t expected);
void checkSameType(std::string_view what, const Type& type, const Type& expected);
/// Leaves the extents to be compared on each run.
void checkSameButForExtents(std::string_view what, const Type& type, const Type& expected);

}  // namespace mir
