#pragma once

#include <vector>

#include "mir/passes.h"

namespace mir::cuda {

/// They lay constants out as the kernels read them, so that no run has to.
std::vector<Rule> loweringRules();

/// The order of [batch, channel, spatial...] in which convolutions read and write.
Axes channelsLast(int64_t rank);

/// Whether a Conv's groups have too few filters to be worth a matrix product.
bool hasThinGroups(const Operation& conv);

}  // namespace mir::cuda
