#pragma once

#include "generator/random.h"
#include "mir/tensor.h"

namespace mir::test {

/// What a tensor holds beside floats between -1 and 1, and small integers.
struct Outliers {
  bool oddFloats = false;  ///< NaN, infinity, 0 and 30.
  bool extremeIntegers = false;
};

Tensor randomTensor(Random& random, ElementType element, const Extents& shape, Outliers outliers);

/// A value at an end of the type's range, or just past what a narrower type or a float can hold.
int64_t extremeInteger(Random& random, ElementType element);

/// The ends of an integer type's range, as a Scalar holds them.
int64_t lowestInteger(ElementType element);
int64_t highestInteger(ElementType element);

}  // namespace mir::test
