#pragma once

#include "kernels.h"
#include "weights.h"

namespace mir::cpu {

/// Makes the kernel take subnormal floats for zero, if it has packed weights that have decayed.
/// Such numbers would otherwise cost some CPUs over a hundred cycles each.
KernelPointer flushingIfDecayed(KernelPointer kernel, const std::optional<Weights>& weights);

}  // namespace mir::cpu
