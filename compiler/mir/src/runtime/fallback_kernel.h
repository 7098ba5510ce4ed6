#pragma once

#include "mir/backend.h"
#include "mir/evaluator.h"

namespace mir {

/// Runs a step on the host through the evaluator, copying its operands in and its results out.
std::unique_ptr<Kernel> makeFallbackKernel(const Step& step, Evaluator evaluator);

/// A dense copy of any view of the device's memory.
Tensor copyToHost(const BoundView& view, Device& device);

}  // namespace mir
