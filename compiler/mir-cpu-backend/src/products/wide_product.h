#pragma once

#include "kernels.h"

namespace mir::cpu {

/// For the types that no microkernel takes: float64, and integers of more than 8 bits.
KernelPointer makeWideProduct(const ops::FullyConnected& op, const Request& request);

}  // namespace mir::cpu
