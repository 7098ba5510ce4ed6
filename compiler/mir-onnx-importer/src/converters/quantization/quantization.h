#pragma once

#include "mir/graph.h"

namespace mir::onnx {

/// Stands for (values - zeroPoint) * scale. The zero point may be null.
struct Quantized {
  Value values;
  Value scale;
  Value zeroPoint;
};

/// Rounds a float to the nearest value within an integer type's range.
Value saturate(Value x, ElementType to);
/// round(x / scale) + zeroPoint, within the zero point's type.
Value quantize(Value x, Value scale, Value zeroPoint);
/// To u8, from the range of the whole of x, which is widened to include 0.
Quantized quantizeDynamically(Value x);
/// The f32 that x stands for.
Value dequantize(const Quantized& x);
/// (a - za) @ (b - zb) of 8-bit integers, as i32. A zero point may be null.
Value integerMatMul(Value a, Value b, Value za, Value zb);
/// a @ b + bias, summed in integers and given in the type of b's scale. The bias may be null.
Value quantizedMatMul(const Quantized& a, const Quantized& b, Value bias = {});

}  // namespace mir::onnx
