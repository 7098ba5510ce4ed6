#pragma once

#include "translation/body_builder.h"

namespace mir::onnx {

/// Where a body multiplies one slice after another of a captured tensor by a constant, as a
/// recurrent layer does its input, all the slices are multiplied before the loop instead. The
/// weights are then read once, and not on every trip. `counters` step through the slices.
void hoistProducts(BodyBuilder& body, std::span<const Value> counters);

}  // namespace mir::onnx
