#pragma once

#include "mir/passes.h"

namespace mir {

/// Replaces a FullyConnected or a Conv, given its raw result from a product of another kind. That
/// of a FullyConnected is before its scale and the permutation of its result.
Rewrite replacedByRaw(const Operation& layer, Value raw);

}  // namespace mir
