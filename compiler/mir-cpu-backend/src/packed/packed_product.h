#pragma once

#include "mir/graph.h"

namespace mir::cpu {

/// Whether a PackedProduct's weights can stay packed: they are constants, and it sums in float32.
bool hasPackedKernel(const Operation& product);

}  // namespace mir::cpu
