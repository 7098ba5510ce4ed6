#pragma once

#include "mir/graph.h"

namespace mir::onnx {

/// Rounds a float to the nearest value within an integer type's range.
Value saturate(Value x, ElementType to);
/// round(x / scale) + zeroPoint, within the zero point's type.
Value quantize(Value x, Value scale, Value zeroPoint);
/// (a - za) @ (b - zb) of 8-bit integers, as i32. A zero point may be null.
Value integerMatMul(Value a, Value b, Value za, Value zb);

}  // namespace mir::onnx
