#pragma once

#include <span>
#include <vector>

#include "mir/graph.h"

namespace mir {

/// The shapes of one use of an op, as real numbers, so that estimates will do and nothing
/// overflows.
struct OpSizes {
  std::vector<std::vector<double>> operandShapes;
  std::vector<double> resultShape;  ///< Of the first result.

  /// The number of elements.
  double ofResult() const;
  double ofOperand(size_t operand) const;
  /// A negative axis counts from the end.
  double extent(size_t operand, int64_t axis) const;
};

/// What an op costs, apart from its bodies.
struct Cost {
  /// By the textbook algorithm. A multiply-add counts as two, and any other function as one.
  double flops;
  /// The steps that the interpreter takes for each element of the result.
  double stepsPerResult;
  /// Whether it reads no more of an operand than it writes, however large that operand is.
  bool readsSparsely = false;
};

Cost costOf(const Op& op, const OpSizes& sizes);

/// About how many steps the interpreter takes for the operation, apart from its bodies. An extent
/// that is not a number counts as its estimate.
double workOf(const Operation& operation);

/// Whether that much work may be done at compile time, on constants of this many elements. The time
/// that a model can make the compiler spend is then in proportion to its size.
inline bool isAffordable(double work, double storedElements) {
  constexpr double kStepsForAnyModel = 1 << 22;
  constexpr double kStepsPerElement = 1024;
  return work <= kStepsForAnyModel + kStepsPerElement * storedElements;
}

}  // namespace mir
