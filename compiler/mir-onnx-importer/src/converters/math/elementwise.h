#pragma once

#include "mir/onnx/node.h"

namespace mir::onnx {

/// Cast, with the node's `saturate` and `round_mode` for the 8-bit floats.
Value castWithAttributes(const Node& node, Value x, ElementType to);

}  // namespace mir::onnx
