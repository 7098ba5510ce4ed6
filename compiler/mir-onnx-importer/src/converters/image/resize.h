#pragma once

#include "mir/graph.h"

namespace mir::onnx {

/// The weight of Keys' cubic filter at a distance that is not negative.
Value cubicWeight(Value distance, double a);

}  // namespace mir::onnx
