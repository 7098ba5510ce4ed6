#pragma once

#include "mir/ops.h"

namespace mir {

/// Whether the two have the same name and attributes. Floats compare by their bits.
bool sameOp(const Op& a, const Op& b);

}  // namespace mir
