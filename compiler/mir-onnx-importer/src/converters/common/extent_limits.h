#pragma once

#include <functional>

#include "mir/onnx/node.h"

/// An extent whose formula grows too large becomes a symbol, which is measured on each run.
namespace mir::onnx {

/// `extent`, or a symbol for it if its formula leaves little room for more arithmetic.
Dim withinLimits(const Node& node, const Dim& extent);
/// `x`, with symbols for as many extents as it takes for their product to stay within the limits.
Value withinLimits(const Node& node, Value x);

/// Whether a view may start there. The planner adds up the offsets of views that follow each other.
bool isSimpleOffset(Value x, int64_t axis, const Dim& start);

/// Converts the node, and keeps its results' shapes within the limits. If the converter's own
/// arithmetic passes them, it runs again with a symbol for each formula among the inputs.
Results convertWithinLimits(const Node& node, const std::function<Results(const Node&)>& convert);

}  // namespace mir::onnx
