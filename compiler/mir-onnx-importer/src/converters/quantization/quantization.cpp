#include "converters/quantization/quantization.h"

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/math/elementwise.h"
#include "converters/math/products.h"
#include "mir/ir/axes.h"
#include "mir/ir/functions.h"

namespace mir::onnx {
namespace {

using enum ElementType;
using ops::Reduction;

Value clampTo(Value x, ElementType to) {
  const auto bound = [&](Reduction kind) {
    return castScalar(identityOf(kind, to), to, F64).real();
  };
  return cast(clamp(x, bound(Reduction::Max), bound(Reduction::Min)), to);
}

// A scale or zero point for the whole tensor, for each position of one axis, or for each block
// along one axis, shaped to suit x. It is converted while it is still small, so that it folds.
Value quantizationParameter(const Node& node, size_t index, Value x, ElementType type) {
  const Value given = cast(node.input(index), type);
  if (product(given.shape()) == 1) return reshape(given, {});
  const int64_t axis = normalisedAxis(node.integer("axis", 1), x.rank());
  const int64_t block = node.integer("block_size", 0);
  if (block <= 0) return requireBroadcastable(alongAxis(given, axis, x.rank()), x.shape());
  inputOfRank(node, index, x.rank());
  const Value spread = repeatInterleave(given, axis, block);
  return requireBroadcastable(slice(spread, axis, 0, x.extent(axis)), x.shape());
}

Value lowerQuantizeLinear(const Node& node) {
  const auto typeOr = [&](const char* name, ElementType fallback) {
    return node.integer(name, 0) == 0 ? fallback : node.elementType(name);
  };
  const ElementType given = node.input(1).element();
  const ElementType precision =
      typeOr("precision", isFloat(given) && !isNarrow(given) ? given : F32);
  const Value x = cast(node.input(0), precision);
  const Value scale = quantizationParameter(node, 1, x, precision);
  const Value zeroPoint = node.has(2) ? quantizationParameter(node, 2, x, node.input(2).element())
                                      : scalar(node.graph(), typeOr("output_dtype", U8), 0);
  if (!isFloat(zeroPoint.element())) return quantize(x, scale, zeroPoint);
  const Value steps = node.has(2) ? x / scale + cast(zeroPoint, precision) : x / scale;
  return castWithAttributes(node, steps, zeroPoint.element());
}

Value lowerDequantizeLinear(const Node& node) {
  const Value x = node.input(0);
  const ElementType to = node.integer("output_dtype", 0) == 0 ? node.input(1).element()
                                                              : node.elementType("output_dtype");
  const Value zeroPoint = node.has(2) ? quantizationParameter(node, 2, x, F32) : Value();
  const Value scale = quantizationParameter(node, 1, x, F32);
  return cast(dequantize({x, scale, zeroPoint}), to);
}

Results lowerDynamicQuantizeLinear(const Node& node) {
  const Quantized y = quantizeDynamically(node.input(0));
  return {y.values, y.scale, y.zeroPoint};
}

bool isAbsentOrZero(Value zeroPoint) {
  if (!zeroPoint) return true;
  const auto* known = zeroPoint.definedBy<ops::Constant>();
  return known != nullptr && known->value.toIntegers() == Extents(known->value.size(), 0);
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

Value saturate(Value x, ElementType to) { return clampTo(apply(Function::Round, {x}), to); }

// The division is a true one, in x's type, because the rounding after it would magnify any error.
Value quantize(Value x, Value scale, Value zeroPoint) {
  const Value steps = cast(apply(Function::Round, {x / scale}), accumulatorOf(x.element()));
  return clampTo(steps + cast(zeroPoint, steps.element()), zeroPoint.element());
}

Quantized quantizeDynamically(Value x) {
  const auto extreme = [&](Reduction kind) {
    return reshape(reduce(kind, x, identityPermutation(x.rank())), {});
  };
  const Value zero = scalarLike(x, 0);
  const Value low = minimum(extreme(Reduction::Min), zero);
  const Value range = maximum(extreme(Reduction::Max), zero) - low;
  const Value scale =
      select(apply(Function::Equal, {range, zero}), scalarLike(x, 1), range / UINT8_MAX);
  const Value zeroPoint = saturate(zero - low / scale, U8);
  return {quantize(x, scale, zeroPoint), scale, zeroPoint};
}

Value dequantize(const Quantized& x) {
  const Value values = cast(x.values, F32);
  const Value steps = x.zeroPoint ? values - cast(x.zeroPoint, F32) : values;
  return steps * cast(x.scale, F32);
}

// Expanded, so that the product itself is of 8-bit integers.
Value integerMatMul(Value a, Value b, Value za, Value zb) {
  for (const Value operand : {a, b}) {
    if (operand.element() != U8 && operand.element() != I8)
      fail("8-bit integers are expected, not {}", operand.type().toString());
  }
  if (a.rank() == 1 || b.rank() == 1) {
    const auto centred = [](Value x, Value zero) {
      return zero ? cast(x, I32) - cast(zero, I32) : cast(x, I32);
    };
    return matMul(centred(a, za), centred(b, zb));
  }
  Value y = fullyConnected(a, b);
  if (isAbsentOrZero(za)) za = {};
  if (za) za = cast(za.rank() == 1 ? unsqueeze(za, 1) : za, I32);
  if (isAbsentOrZero(zb)) zb = {};
  if (zb) zb = cast(zb, I32);
  if (za) {
    // Summed as a product with ones, because widening a weight first would not fold.
    const Value ones = broadcastTo(scalar(a.graph(), U8, 1), {1, b.extent(-2)});
    y = y - za * fullyConnected(ones, b);
  }
  if (zb) {
    const Value ones = broadcastTo(scalar(a.graph(), I8, 1), {a.extent(-1), 1});
    Value rowSums = fullyConnected(a, ones);
    if (za) rowSums = rowSums - za * cast(dimValue(a.graph(), a.extent(-1)), I32);
    y = y - rowSums * zb;
  }
  return y;
}

Value quantizedMatMul(const Quantized& a, const Quantized& b, Value bias) {
  const Value sums = integerMatMul(a.values, b.values, a.zeroPoint, b.zeroPoint);
  const Value scale = cast(a.scale, F32) * cast(b.scale, F32);
  const Value y = cast(cast(sums, F32) * scale, b.scale.element());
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
