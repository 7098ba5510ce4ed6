#pragma once

#include "integers/panels.h"
#include "kernels.h"

namespace mir::cpu {

/// Of [filters, channels, kernel...].
ByteWeights filtersOf(const BoundView& weights);

/// For one filter on each channel.
KernelPointer makeIntegerDepthwiseConv(const ops::IntegerConv& op, const Request& request);

}  // namespace mir::cpu
