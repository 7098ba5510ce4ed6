#include "converters/quantization/quantization.h"

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/math/elementwise.h"
#include "converters/math/products.h"

namespace mir::onnx {
namespace {

using enum ElementType;

// The input of QuantizeLinear or DequantizeLinear. If whole blocks make up its axis, each has an
// axis of its own here, so that a scale broadcasts over it.
class Blocks {
 public:
  Blocks(const Node& node, Value x) : node_(node), whole_(x), split_(x) {
    if (block() <= 0 || product(node.input(1).shape()) == 1) return;
    const Dim count = floorDiv(x.extent(axis()), block());
    if (count * block() != x.extent(axis()) || x.rank() == kMaxRank) return;
    Shape shape = x.shape();
    shape[axis()] = block();
    shape.insert(shape.begin() + axis(), count);
    split_ = reshape(x, shape);
  }

  Value values() const { return split_; }
  Value joined(Value y) const { return reshape(y, whole_.shape()); }

  // A scale or zero point for the whole tensor, for each position of one axis, or for each block
  // along one axis. It is converted while it is still small, so that it folds.
  Value parameter(size_t index, ElementType type) const {
    const Value given = cast(node_.input(index), type);
    const Shape& shape = split_.shape();
    if (product(given.shape()) == 1) return reshape(given, {});
    if (block() <= 0) return requireBroadcastable(alongAxis(given, axis(), whole_.rank()), shape);
    inputOfRank(node_, index, whole_.rank());
    if (split_ != whole_) return requireBroadcastable(unsqueeze(given, axis() + 1), shape);
    const Value spread = repeatInterleave(given, axis(), block());
    return requireBroadcastable(slice(spread, axis(), 0, shape[axis()]), shape);
  }

 private:
  int64_t axis() const { return normalisedAxis(node_.integer("axis", 1), whole_.rank()); }
  int64_t block() const { return node_.integer("block_size", 0); }

  const Node& node_;
  Value whole_;
  Value split_;
};

Value lowerQuantizeLinear(const Node& node) {
  const auto typeOr = [&](const char* name, ElementType fallback) {
    return node.integer(name, 0) == 0 ? fallback : node.elementType(name);
  };
  const ElementType given = node.input(1).element();
  const ElementType precision =
      typeOr("precision", isFloat(given) && !isNarrow(given) ? given : F32);
  const Blocks blocks(node, cast(node.input(0), precision));
  const Value x = blocks.values();
  const Value scale = blocks.parameter(1, precision);
  const Value zeroPoint = node.has(2) ? blocks.parameter(2, node.input(2).element())
                                      : scalar(node.graph(), typeOr("output_dtype", U8), 0);
  if (!isFloat(zeroPoint.element())) return blocks.joined(quantize(x, scale, zeroPoint));
  const Value steps = node.has(2) ? x / scale + cast(zeroPoint, precision) : x / scale;
  return blocks.joined(castWithAttributes(node, steps, zeroPoint.element()));
}

Value lowerDequantizeLinear(const Node& node) {
  const Blocks blocks(node, node.input(0));
  const ElementType to = node.integer("output_dtype", 0) == 0 ? node.input(1).element()
                                                              : node.elementType("output_dtype");
  const Value zeroPoint = node.has(2) ? blocks.parameter(2, node.input(2).element()) : Value();
  const Value y = dequantize({blocks.values(), blocks.parameter(1, F32), zeroPoint});
  return cast(blocks.joined(y), to);
}

Results lowerDynamicQuantizeLinear(const Node& node) {
  const Quantized y = quantizeDynamically(node.input(0));
  return {y.values, y.scale, y.zeroPoint};
}

// A vector of them has one for each row.
Value forEachRow(Value parameter) {
  if (!parameter || parameter.rank() != 1) return parameter;
  return parameter.extent(0) == 1 ? reshape(parameter, {}) : unsqueeze(parameter, 1);
}

Value lowerMatMulInteger(const Node& node) {
  return integerMatMul(node.input(0), node.input(1), node.optionalInput(2), node.optionalInput(3));
}

Value lowerMatMulIntegerToFloat(const Node& node) {
  enum Input : uint8_t { kA, kB, kAScale, kBScale, kAZeroPoint, kBZeroPoint, kBias };
  const Quantized a = {node.input(kA), node.input(kAScale), node.optionalInput(kAZeroPoint)};
  const Quantized b = {node.input(kB), node.input(kBScale), node.optionalInput(kBZeroPoint)};
  return quantizedMatMul(a, b, node.optionalInput(kBias));
}

Value lowerDynamicQuantizeMatMul(const Node& node) {
  enum Input : uint8_t { kA, kB, kBScale, kBZeroPoint, kBias };
  const Quantized b = {node.input(kB), node.input(kBScale), node.optionalInput(kBZeroPoint)};
  return quantizedMatMul(quantizeDynamically(node.input(kA)), b, node.optionalInput(kBias));
}

Value lowerMatMulInteger16(const Node& node) {
  const bool isUnsignedProduct = node.input(0).element() == U16 && node.input(1).element() == U16;
  const ElementType wide = isUnsignedProduct ? U32 : I32;
  return matMul(cast(node.input(0), wide), cast(node.input(1), wide));
}

}  // namespace

Value saturate(Value x, ElementType to) {
  const auto [lowest, highest] = rangeOf(to);
  return cast(clamp(apply(Function::Round, {x}), lowest, highest), to);
}

Value integerMatMul(Value a, Value b, Value za, Value zb) {
  for (const Value operand : {a, b}) {
    if (!isByte(operand.element()))
      fail("8-bit integers are expected, not {}", operand.type().toString());
  }
  if (!za) za = scalarLike(a, 0);
  if (!zb) zb = scalarLike(b, 0);
  if (a.rank() == 1 || b.rank() == 1)
    return matMul(cast(a, I32) - cast(za, I32), cast(b, I32) - cast(zb, I32));
  if (b.rank() > 2) return productOfBytes(a, b, forEachRow(za), zb);
  return a.graph().add(ops::IntegerProduct{}, {a, b, forEachRow(za), zb});
}

Value quantizedMatMul(const Quantized& a, const Quantized& b, Value bias) {
  const Value rowScale = cast(forEachRow(a.scale), F32);
  Value y;
  if (a.values.rank() > 1 && b.values.rank() == 2) {
    y = quantizedProduct({a.values, rowScale, forEachRow(a.zeroPoint)}, b);
  } else {
    const Value sums = integerMatMul(a.values, b.values, a.zeroPoint, b.zeroPoint);
    y = cast(sums, F32) * (rowScale * cast(b.scale, F32));
  }
  y = cast(y, b.scale.element());
  return bias ? y + bias : y;
}

std::vector<Converter> quantizationConverters() {
  return {
      {"QuantizeLinear", 10, lowerQuantizeLinear},
      {"DequantizeLinear", 10, lowerDequantizeLinear},
      {"DynamicQuantizeLinear", 11, lowerDynamicQuantizeLinear},
      {"MatMulInteger", 10, lowerMatMulInteger},
      microsoft("QuantizeLinear", lowerQuantizeLinear, {"axis"}),
      microsoft("DequantizeLinear", lowerDequantizeLinear, {"axis"}),
      microsoft("MatMulInteger16", lowerMatMulInteger16),
      microsoft("MatMulIntegerToFloat", lowerMatMulIntegerToFloat),
      microsoft("DynamicQuantizeMatMul", lowerDynamicQuantizeMatMul),
  };
}

}  // namespace mir::onnx
