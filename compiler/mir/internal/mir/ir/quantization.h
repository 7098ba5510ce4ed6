#pragma once

#include <optional>

#include "mir/graph.h"

/// Building and recognising quantised values.
namespace mir {

inline bool isByte(ElementType type) { return type == ElementType::U8 || type == ElementType::I8; }

/// The least and the greatest value of an integer type.
struct IntegerRange {
  double lowest;
  double highest;
};
IntegerRange rangeOf(ElementType type);

/// The axes from `first` up to `last`.
struct AxisRange {
  int64_t first = 0;
  int64_t last = 0;
};
/// Whether the shape, once broadcast to `rank` axes, has extent 1 on all the others.
bool variesOnlyAlong(const Shape& shape, int64_t rank, AxisRange axes);

/// Stands for (values - zeroPoint) * scale. Both broadcast to the values, and the zero point may be
/// null.
struct Quantized {
  Value values;
  Value scale;
  Value zeroPoint;

  Value zeroPointOrZero() const;
  bool variesOnlyAlong(AxisRange axes) const;
  bool isPerTensor() const { return variesOnlyAlong({}); }
  Quantized transposed(const Axes& perm) const;
};

/// round(x / scale) + zeroPoint, within the zero point's type. The division is in x's type.
Value quantize(Value x, Value scale, Value zeroPoint);
/// The f32 that x stands for.
Value dequantize(const Quantized& x);
/// What a Dequantize reads, if `value` is its result.
std::optional<Quantized> matchDequantized(Value value);

/// To u8, from the range of x along the axes, which is widened to include 0. Without axes, one
/// scale of rank 0 serves the whole of x.
Quantized quantizeDynamically(Value x, std::optional<Axes> axes = std::nullopt);

/// The f32 product of 8-bit matrices, summed in integers. a's scale and zero point may vary with
/// the row, and b's with the column.
Value quantizedProduct(const Quantized& a, const Quantized& b);
/// Likewise. x's may vary with the image, and the weights' with the filter.
Value quantizedConv(const Quantized& x, const Quantized& weights, const ops::Window& window,
                    int64_t groups);

/// What an IntegerProduct without an epilogue computes, for any batch of matrices on the right, as
/// a FullyConnected of bytes and corrections for the zero points.
Value productOfBytes(Value a, Value b, Value aZeroPoint, Value bZeroPoint);

/// Whether the op calls Quantize or Dequantize, alone or in its formula.
bool callsQuantization(const Op& op);
/// The same formula, with arithmetic in place of those two.
Formula withoutQuantization(const Formula& formula);

}  // namespace mir
