#pragma once

#include <cstddef>
#include <cstdint>

#include "mir/dim.h"
#include "mir/error.h"

/// What a Dim can't express, for code that then computes the number at run time instead.
namespace mir {

/// These bound the work and the depth of recursion that a shape computation can cause.
inline constexpr size_t kMaxDimComplexity = 4096;
inline constexpr int kMaxDimDepth = 64;

/// Arithmetic on Dims overflowed, or passed one of those limits.
class DimLimitError : public Error {
 public:
  using Error::Error;
};

/// The size of a Dim's formula.
struct DimSize {
  size_t terms;       ///< Of the polynomial, with its constant.
  size_t complexity;  ///< The factors at all levels.
  int depth;          ///< Of the nested divisions, minima, maxima and broadcasts.
};

DimSize sizeOf(const Dim& dim);

/// Whether the formula adds, multiplies or divides by a number whose magnitude is above `limit`.
/// One that only caps a value, as in min(n, INT32_MAX), doesn't count.
bool hasNumberAbove(const Dim& dim, int64_t limit);

}  // namespace mir
