#pragma once

#include "kernels.h"

namespace mir::cpu {

inline double extentOfWeights(const Request& request, size_t axis) {
  return request.step.operands[1].type.shape[axis].estimate();
}

/// The machine's best for this integer layer, each of whose matrices has about this many columns,
/// and this many channels for each tap.
const Microkernel& integerMicrokernel(const Request& request, double columns, double channels);

}  // namespace mir::cpu
