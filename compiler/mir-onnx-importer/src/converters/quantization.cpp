#include "converters/converters.h"

namespace mir::onnx {
namespace {

using enum ElementType;
using ops::Reduction;

// A scale or zero point for the whole tensor, or for each position of one axis, shaped to suit x.
Value quantizationParameter(const Node& node, size_t index, Value x) {
  const Value given = node.input(index);
  if (node.integer("block_size", 0) != 0) fail("blocked quantization is not supported");
  if (product(given.shape()) == 1) return reshape(given, {});
  return fitting(alongAxis(given, normalisedAxis(node.integer("axis", 1), x.rank()), x.rank()),
                 x.shape());
}

Value saturate(Value x, ElementType to) {
  const auto bound = [&](Reduction kind) {
    return scalarLike(x, castScalar(identityOf(kind, to), to, F64).real());
  };
  return cast(minimum(maximum(x, bound(Reduction::Max)), bound(Reduction::Min)), to);
}

Value quantize(Value x, Value scale, Value zeroPoint) {
  const Value steps = cast(apply(Function::Round, {x / scale}), accumulatorOf(x.element()));
  return saturate(steps + cast(zeroPoint, steps.element()), zeroPoint.element());
}

Value lowerQuantizeLinear(const Node& node) {
  const Value x = node.input(0);
  const Value scale = quantizationParameter(node, 1, x);
  const ElementType to =
      node.integer("output_dtype", 0) == 0 ? U8 : node.elementType("output_dtype");
  const Value zeroPoint =
      node.has(2) ? quantizationParameter(node, 2, x) : scalar(node.graph(), to, 0);
  return quantize(cast(x, scale.element()), scale, zeroPoint);
}

Value lowerDequantizeLinear(const Node& node) {
  const Value x = node.input(0);
  const Value scale = quantizationParameter(node, 1, x);
  const ElementType to =
      node.integer("output_dtype", 0) == 0 ? scale.element() : node.elementType("output_dtype");
  const Value steps =
      node.has(2) ? cast(x, F32) - cast(quantizationParameter(node, 2, x), F32) : cast(x, F32);
  return cast(steps * cast(scale, F32), to);
}

// The quantized tensor, its scale and its zero point, from a range that is widened to include 0.
Results quantizeDynamically(Value x) {
  const auto extreme = [&](Reduction kind) {
    return reshape(reduce(kind, x, identityPermutation(x.rank())), {});
  };
  const Value zero = scalarLike(x, 0);
  const Value low = minimum(extreme(Reduction::Min), zero);
  const Value range = maximum(extreme(Reduction::Max), zero) - low;
  const Value scale = select(apply(Function::Equal, {range, zero}), scalarLike(x, 1), range / 255);
  const Value zeroPoint = saturate(apply(Function::Round, {zero - low / scale}), U8);
  return {quantize(x, scale, zeroPoint), scale, zeroPoint};
}

bool isAbsentOrZero(Value zeroPoint) {
  const auto* known = zeroPoint ? zeroPoint.definedBy<ops::Constant>() : nullptr;
  return !zeroPoint ||
         (known != nullptr && known->value.toIntegers() == Extents(known->value.size(), 0));
}

// (a - za) @ (b - zb), expanded so that the product itself is of 8-bit integers.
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
  za = isAbsentOrZero(za) ? Value() : cast(za.rank() == 1 ? unsqueeze(za, 1) : za, I32);
  zb = isAbsentOrZero(zb) ? Value() : cast(zb, I32);
  if (za) {
    // Summed as a product with ones, because widening a weight first would not fold.
    const Value ones = broadcastTo(scalar(a.graph(), U8, 1), {1, b.extent(-2)});
    y = y - za * fullyConnected(ones, b);
  }
  if (zb) {
    const Value rowSums =
        fullyConnected(a, broadcastTo(scalar(a.graph(), I8, 1), {a.extent(-1), 1}));
    y = y - (za ? rowSums - za * cast(dimValue(a.graph(), a.extent(-1)), I32) : rowSums) * zb;
  }
  return y;
}

Value lowerMatMulInteger(const Node& node) {
  return integerMatMul(node.input(0), node.input(1), node.optionalInput(2), node.optionalInput(3));
}

Value dequantizeProduct(Value product, Value scaleA, Value scaleB, Value bias) {
  const Value y =
      cast(cast(product, F32) * (cast(scaleA, F32) * cast(scaleB, F32)), scaleB.element());
  return bias ? y + bias : y;
}

Value lowerMatMulIntegerToFloat(const Node& node) {
  const Value product =
      integerMatMul(node.input(0), node.input(1), node.optionalInput(4), node.optionalInput(5));
  return dequantizeProduct(product, node.input(2), node.input(3), node.optionalInput(6));
}

Value lowerDynamicQuantizeMatMul(const Node& node) {
  const Results a = quantizeDynamically(node.input(0));
  const Value product = integerMatMul(a[0], node.input(1), a[2], node.optionalInput(3));
  return dequantizeProduct(product, a[1], node.input(2), node.optionalInput(4));
}

}  // namespace

std::vector<Converter> quantizationConverters() {
  return {
      {"QuantizeLinear", 10, lowerQuantizeLinear},
      {"DequantizeLinear", 10, lowerDequantizeLinear},
      {"DynamicQuantizeLinear", 11, [](const Node& n) { return quantizeDynamically(n.input(0)); }},
      {"MatMulInteger", 10, lowerMatMulInteger},
      {"MatMulIntegerToFloat", 1, lowerMatMulIntegerToFloat, kMicrosoft},
      {"DynamicQuantizeMatMul", 1, lowerDynamicQuantizeMatMul, kMicrosoft},
  };
}

}  // namespace mir::onnx
