#pragma once

#include <cstdlib>

#include "mir/ops.h"

namespace mir {

/// A step that takes the same elements from an axis of extent `whole`, and that strides and extents
/// can be multiplied by without overflow. Any step past the axis takes one element at most.
inline Dim boundedStep(const ops::Slice& slice, const Dim& whole) {
  // A constant is better for proofs, so the usual steps stay as they are.
  constexpr int64_t kLongestUsualStep = 1 << 16;
  const int64_t length = std::abs(slice.step);
  if (length <= kLongestUsualStep) return slice.step;
  return slice.step > 0 ? min(whole, length) : -min(whole, length);
}

}  // namespace mir
