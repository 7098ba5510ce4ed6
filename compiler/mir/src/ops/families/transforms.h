#pragma once

// Algorithms on the last two axes.

#include <algorithm>
#include <cmath>

#include "ops/facts.h"

namespace mir {

template <>
struct Facts<ops::Fourier> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::OfLargestOperand;

  static Type type(const ops::Fourier& /*op*/, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    checkFloat(x);
    checkAxis(1, x);
    if (x.shape.back() != 2) fail("{} must end with an axis of 2", x.toString());
    return x;
  }

  // A radix-2 transform of n complex numbers takes 5 n log2(n) flops.
  static Cost cost(const ops::Fourier& /*op*/, const OpSizes& sizes) {
    const double passes = std::log2(std::max(sizes.extent(0, -2), 2.0));
    return {.flops = 5 * (sizes.ofResult() / 2) * passes, .stepsPerResult = passes};
  }

  static rounding::BackwardStable rounding(const ops::Fourier& /*op*/, Shapes in) {
    return {.terms = in[0][in[0].size() - 2]};
  }
};

template <>
struct Facts<ops::Determinant> {
  static constexpr OpKind kKind = OpKind::Kernel;
  static constexpr ResultLayout kLayout = ResultLayout::RowMajor;

  static Type type(const ops::Determinant& /*op*/, TypeChecker& checker) {
    const Type& x = checker.takeOne();
    checkFloat(x);
    checkAxis(1, x);
    const Shape& shape = x.shape;
    const auto what = [&] {
      return fmt::format("the matrices {} must be square", toString(shape));
    };
    checker.unify(shape.back(), shape[shape.size() - 2], what);
    return {x.element, {shape.begin(), shape.end() - 2}};
  }

  // By elimination.
  static Cost cost(const ops::Determinant& /*op*/, const OpSizes& sizes) {
    const double cube = std::pow(sizes.extent(0, -1), 3);
    return {.flops = 2 * cube / 3 * sizes.ofResult(), .stepsPerResult = cube};
  }

  static rounding::BackwardStable rounding(const ops::Determinant& /*op*/, Shapes in) {
    return {.terms = in[0].back()};
  }
};

}  // namespace mir
