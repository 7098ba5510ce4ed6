#pragma once

#include "mir/onnx/node.h"

namespace mir::onnx {

/// Elements [start, start + length) of an axis, cut short at its end. Both are i64 scalars.
Value sliceAtRunTime(const Node& node, Value x, int64_t axis, Value start, Value length);

}  // namespace mir::onnx
