#pragma once

// Ops that combine the elements along axes.

#include <algorithm>

#include "ops/facts.h"

namespace mir {

template <>
struct Facts<ops::Reduce> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;

  static Type type(const ops::Reduce& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    if (op.kind != ops::Reduction::Min && op.kind != ops::Reduction::Max) checkNumeric(x);
    if (std::adjacent_find(op.axes.begin(), op.axes.end(), std::greater_equal()) != op.axes.end())
      fail("the axes {} must ascend without repeating", listOf(op.axes));
    Type result = x;
    for (const int64_t axis : op.axes) {
      checkAxis(axis, x);
      result.shape[axis] = 1;
    }
    return result;
  }

  static Cost cost(const ops::Reduce& /*op*/, const OpSizes& sizes) {
    return {.flops = sizes.ofOperand(0), .stepsPerResult = 1};
  }

  static Rounding rounding(const ops::Reduce& op, Shapes in) {
    int64_t terms = 1;
    for (const int64_t axis : op.axes) terms *= in[0][axis];
    return roundingOfReduction(op.kind, terms);
  }
};

template <>
struct Facts<ops::Cumulative> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;

  static Type type(const ops::Cumulative& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    checkNumeric(x);
    checkAxis(op.axis, x);
    if (op.kind == ops::Reduction::Mean) fail("there is no cumulative mean");
    return x;
  }

  static Cost cost(const ops::Cumulative& /*op*/, const OpSizes& sizes) {
    return {.flops = sizes.ofResult(), .stepsPerResult = 1};
  }

  static Rounding rounding(const ops::Cumulative& op, Shapes in) {
    return roundingOfReduction(op.kind, in[0][op.axis]);
  }
};

template <>
struct Facts<ops::Softmax> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;
  /// A maximum, a difference, an exponential, a sum and a division.
  static constexpr double kFlopsPerElement = 5;

  static Type type(const ops::Softmax& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    checkFloat(x);
    checkAxis(op.axis, x);
    return x;
  }

  static Cost cost(const ops::Softmax& /*op*/, const OpSizes& sizes) {
    return {.flops = kFlopsPerElement * sizes.ofResult(), .stepsPerResult = 1};
  }

  static rounding::Softmax rounding(const ops::Softmax& op, Shapes in) {
    return {.terms = in[0][op.axis], .isLogarithm = op.log};
  }
};

template <>
struct Facts<ops::Norm> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::RowMajor;
  static constexpr size_t kFirstExtraOperand = 1;
  static constexpr auto kEpilogue = &ops::Norm::epilogue;
  static ElementType rawElement(ElementType first) { return first; }

  static Type type(const ops::Norm& op, TypeChecker& checker) {
    const Type& x = checker.takeAtLeast(1)[0];
    checkFloat(x);
    checkAxis(0, x);
    return checker.applyEpilogue(x, op.epilogue, kFirstExtraOperand);
  }

  // A square, a sum and a scaling, after a sum and a difference if it is centred.
  static Cost cost(const ops::Norm& op, const OpSizes& sizes) {
    return {.flops = (op.centered ? 5 : 3) * sizes.ofResult(), .stepsPerResult = 1};
  }

  static rounding::BackwardStable rounding(const ops::Norm& /*op*/, Shapes in) {
    return {.terms = in[0].back()};
  }
};

}  // namespace mir
