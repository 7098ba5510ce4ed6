#pragma once

#include "mir/passes.h"

namespace mir::cpu {

/// Reduce(Sum, Select(mask, Gather(x, indices) * weights, 0))  ->  GatherSum, with or without the
/// mask and the weights. That is how Resize, GridSample, RoiAlign and a bag of embeddings arrive.
Rewrite fuseGatherSum(Operation& root);

}  // namespace mir::cpu
