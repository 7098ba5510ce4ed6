#pragma once

#include <vector>

#include "mir/onnx/node.h"

/// Extents that depend on data. Each gets a symbol, which a dynamic op defines on every run.
namespace mir::onnx {

/// One of the elements of `value`, as an i64 scalar.
Value elementOf(Value value, int64_t index);

/// A symbol that nothing has defined yet.
Dim freshExtent(const Node& node);
/// Adds a dynamic op, unless its results can be computed now or the node's graph has them already.
Results addDynamic(const Node& node, Op op, std::vector<Value> operands);
/// A symbol for the only element of `value`, which must not be negative.
Dim measure(const Node& node, Value value);

}  // namespace mir::onnx
