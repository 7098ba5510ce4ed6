#pragma once

#include <span>

#include "mir/ops.h"

/// Each op has an overload of `compute(op, call)` in its family's file, which returns its result,
/// or a vector of several. evaluation.cpp doesn't compile without it.
namespace mir::reference {

using Operands = std::span<const Tensor>;

/// One use of an op.
struct Call {
  /// They have passed its type rule.
  Operands in;
  /// Of the first result, unless the op is dynamic.
  Extents shape;
};

}  // namespace mir::reference
