#pragma once

#include <span>
#include <string>

#include "mir/tensor.h"

namespace mir {

/// Floats agree if |got - want| <= absolute + relative * |want|, and NaN agrees with NaN. The
/// relative part is never below two units in the last place. Other types must be equal.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-5;
};

struct Comparison {
  /// Why the elements can't be compared, such as "f32[2] instead of f32[3]"; otherwise empty.
  std::string mismatch;
  int64_t elements = 0;
  int64_t failures = 0;

  /// The element whose error is the largest share of what it is allowed.
  struct Element {
    int64_t item = -1;  ///< Its place in a container, if it is in one.
    Extents position;
    ElementType type = ElementType::F32;
    Scalar got;
    Scalar want;
    double absolute = 0;
    double relative = 0;
    double ulps = 0;   ///< In units of the last place of `want`.
    double share = 0;  ///< Above 1 is a failure.
  } worst;

  /// Those of `elements` whose allowance is infinite, so that any value would have passed.
  int64_t unchecked = 0;

  bool agrees() const { return mismatch.empty() && failures == 0; }
  /// Says how many elements fail, and all about the worst.
  std::string toString() const;
};

Comparison compare(const Tensor& got, const Tensor& want, const Tolerance& tolerance = {});
/// Allows each element of `want` an error of its own, a container's items in a row. An infinite
/// allowance accepts anything, and is counted as `unchecked`.
Comparison compareWithin(const Tensor& got, const Tensor& want, std::span<const double> allowed);

}  // namespace mir
