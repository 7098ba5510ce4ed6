#pragma once

// Ops that the planner turns into strides.

#include "mir/ir/axes.h"
#include "ops/facts.h"
#include "ops/slice_step.h"

namespace mir {

struct ChangesStrides : MovesElements {
  static constexpr OpKind kKind = OpKind::View;
};

template <>
struct Facts<ops::Reshape> : ChangesStrides {
  static Type type(const ops::Reshape& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    checker.requireNonNegative(op.shape);
    checker.require(product(x.shape), Requirement::Relation::Equal, product(op.shape), [&] {
      return fmt::format("reshaping {} to {} must keep the number of elements", toString(x.shape),
                         toString(op.shape));
    });
    return {x.element, op.shape};
  }
};

template <>
struct Facts<ops::Transpose> : ChangesStrides {
  static Type type(const ops::Transpose& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    checkPermutation(op.perm, x.rank());
    return {x.element, permuted(x.shape, op.perm)};
  }
};

template <>
struct Facts<ops::Broadcast> : ChangesStrides {
  static Type type(const ops::Broadcast& op, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    checker.requireNonNegative(op.shape);
    checker.requireBroadcast(x.shape, op.shape);
    return {x.element, op.shape};
  }
};

template <>
struct Facts<ops::Slice> : ChangesStrides {
  static Type type(const ops::Slice& op, TypeChecker& checker) {
    Type result = checker.takeOne();
    checkAxis(op.axis, result);
    if (op.step == 0 || op.step == INT64_MIN) fail("a slice's step can't be {}", op.step);
    checker.requireNonNegative({op.extent});
    const Dim last = op.start + (op.extent - 1) * boundedStep(op, result.shape[op.axis]);
    const Dim& lowest = op.step > 0 ? op.start : last;
    const Dim& highest = op.step > 0 ? last : op.start;
    const Dim overshoot = highest + 1 - result.shape[op.axis];
    const auto what = [&] { return fmt::format("the slice must lie within axis {}", op.axis); };
    // An empty slice may start anywhere.
    checker.require(min(-lowest, op.extent), Requirement::Relation::AtMost, 0, what);
    checker.require(min(overshoot, op.extent), Requirement::Relation::AtMost, 0, what);
    result.shape[op.axis] = op.extent;
    return result;
  }
};

}  // namespace mir
