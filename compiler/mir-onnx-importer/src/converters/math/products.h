#pragma once

#include "mir/graph.h"

namespace mir::onnx {

/// numpy's matmul, with rank-1 operands.
Value matMul(Value a, Value b);

}  // namespace mir::onnx
