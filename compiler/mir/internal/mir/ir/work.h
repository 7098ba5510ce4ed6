#pragma once

#include "mir/graph.h"

namespace mir {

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
