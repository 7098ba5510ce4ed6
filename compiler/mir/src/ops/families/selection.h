#pragma once

// Ops that choose positions by the elements' values.

#include "ops/facts.h"

namespace mir {

template <>
struct Facts<ops::TopK> : MovesElements {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;

  static Type type(const ops::TopK& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    checkNumeric(x);
    checkAxis(0, x);
    checker.requireNonNegative({op.count});
    checker.require(op.count, Requirement::Relation::AtMost, x.shape.back(),
                    [] { return "there must be enough elements to choose from"; });
    Type result = {ElementType::I64, x.shape};
    result.shape.back() = op.count;
    return result;
  }
};

template <>
struct Facts<ops::NonZero> : MovesElements {
  static constexpr OpKind kKind = OpKind::Dynamic;

  static Type type(const ops::NonZero& op, TypeChecker& checker) {
    checkSameButForExtents("the operand", checker.takeOne(), {ElementType::Bool, {0}});
    return {ElementType::I64, {onlySymbolOf(op.defines)}};
  }
};

template <>
struct Facts<ops::Unique> : MovesElements {
  static constexpr OpKind kKind = OpKind::Dynamic;

  static std::vector<Type> type(const ops::Unique& op, TypeChecker& checker) {
    const Type& rows = checker.takeOne();
    if (rows.rank() != 2) fail("a matrix is expected, not {}", rows.toString());
    return {{ElementType::I64, {onlySymbolOf(op.defines)}}, {ElementType::I64, {rows.shape[0]}}};
  }
};

template <>
struct Facts<ops::NonMaxSuppression> {
  static constexpr OpKind kKind = OpKind::Dynamic;

  static Type type(const ops::NonMaxSuppression& op, TypeChecker& checker) {
    using enum ElementType;
    const std::span<const Type> in = checker.take(5);
    const Type& boxes = in[0];
    const Type& scores = in[1];
    if (boxes.rank() != 3 || scores.rank() != 3 || boxes.element != F32 || scores.element != F32)
      fail("boxes {} and scores {} must be f32 of rank 3", boxes.toString(), scores.toString());
    const Shape expected = {scores.shape[0], scores.shape[2], 4};
    for (size_t axis = 0; axis < expected.size(); ++axis) {
      checker.unify(boxes.shape[axis], expected[axis],
                    [] { return "the boxes must suit the scores"; });
    }
    checkSameType("the most boxes per class", in[2], {I64, {}});
    checkSameType("the overlap limit", in[3], {F32, {}});
    checkSameType("the score limit", in[4], {F32, {}});
    return {I64, {onlySymbolOf(op.defines), 3}};
  }

  // Each box that is kept may meet every other.
  static Cost cost(const ops::NonMaxSuppression& /*op*/, const OpSizes& sizes) {
    return {.flops = 0, .stepsPerResult = sizes.ofOperand(1)};
  }

  static rounding::Exact rounding(const ops::NonMaxSuppression& /*op*/, Shapes /*in*/) {
    return {};
  }
};

}  // namespace mir
