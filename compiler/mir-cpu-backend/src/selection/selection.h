#pragma once

#include <memory>

#include "machine.h"

/// Choosing elements by their values.
namespace mir::cpu {

/// ArgMax and ArgMin, which arrive as two reductions  ->  TopK of one
Rewrite chooseTopK(Operation& root);

std::unique_ptr<DynamicKernel> makeNonZero();
std::unique_ptr<DynamicKernel> makeNonMaxSuppression(const Machine& machine);

}  // namespace mir::cpu
