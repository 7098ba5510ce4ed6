#pragma once

#include "mir/ir/quantization.h"

namespace mir::onnx {

/// Rounds a float to the nearest value within an integer type's range.
Value saturate(Value x, ElementType to);
/// (a - za) @ (b - zb) of 8-bit integers, as i32. A zero point may be null.
Value integerMatMul(Value a, Value b, Value za, Value zb);
/// a @ b + bias, summed in integers and given in the type of b's scale. The bias may be null.
Value quantizedMatMul(const Quantized& a, const Quantized& b, Value bias = {});

}  // namespace mir::onnx
