#pragma once

#include "mir/evaluator.h"
#include "mir/graph.h"

namespace mir {

/// Whether the value is an integer or bool array that is small enough to be held as extents.
bool mayHoldExtents(Value value);

/// The elements of a Dims, or of a small integer or bool Constant.
std::optional<std::vector<Dim>> extentsHeldBy(Value value);

/// A Dims or Constant equal to the operation's result, if that is a small integer or bool tensor
/// and every operand holds extents; otherwise null. This is what makes shape arithmetic vanish.
Value foldExtents(const Operation& operation, Evaluator evaluator);

}  // namespace mir
