#pragma once

#include "mir/onnx/node.h"

namespace mir::onnx {

/// AveragePool of x, with the node's attributes.
Value averagePool(const Node& node, Value x);
/// The same for MaxPool.
Value maxPool(const Node& node, Value x);

}  // namespace mir::onnx
