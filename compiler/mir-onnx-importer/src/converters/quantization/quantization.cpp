#include "converters/quantization/quantization.h"

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/math/elementwise.h"
#include "converters/math/products.h"
#include "mir/ir/axes.h"
#include "mir/ir/functions.h"
#include "mir/support/spill.h"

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
  const Value x = cast(node.input(0), F32);
  const ElementType to = node.integer("output_dtype", 0) == 0 ? node.input(1).element()
                                                              : node.elementType("output_dtype");
  const Value steps = node.has(2) ? x - quantizationParameter(node, 2, x, F32) : x;
  return cast(steps * quantizationParameter(node, 1, x, F32), to);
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
  const Value zeroPoint = saturate(zero - low / scale, U8);
  return {quantize(x, scale, zeroPoint), scale, zeroPoint};
}

bool isAbsentOrZero(Value zeroPoint) {
  const auto* known = zeroPoint ? zeroPoint.definedBy<ops::Constant>() : nullptr;
  return !zeroPoint ||
         (known != nullptr && known->value.toIntegers() == Extents(known->value.size(), 0));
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

// Element `index` of a row of packed `bits`-bit numbers, lowest bits first.
int unpacked(std::span<const uint8_t> row, int64_t index, int64_t bits) {
  return (row[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
}

// The weights are expanded once, here, so that the backends pack them like any others.
Value lowerMatMulNBits(const Node& node) {
  refuseFlags(node, {"weight_prepacked"});
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const int64_t bits = node.integer("bits", 4);
  const int64_t block = node.integer("block_size");
  if (depth < 1 || columns < 1) fail("K and N are {} and {}, but must be positive", depth, columns);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits is {}, but must be 2, 4 or 8", bits);
  if (block < 8 || block % 8 != 0) fail("block_size is {}, but must be a multiple of 8", block);
  const int64_t blocks = *ceilDiv(Dim(depth), block).constant();
  const Tensor packed = node.constant(1).reshaped({columns, blocks, block / 8 * bits});
  const std::vector<double> scales = node.constant(2).reshaped({columns, blocks}).toReals();
  if (packed.element() != U8) fail("the weights must be u8, not {}", packed.type().toString());

  std::vector<double> zeros(scales.size(), 1 << (bits - 1));
  if (node.has(3) && node.input(3).element() != U8) {
    zeros = node.constant(3).reshaped({columns, blocks}).toReals();
  } else if (node.has(3)) {
    const int64_t rowBytes = (blocks * bits + 7) / 8;
    const Tensor given = node.constant(3).reshaped({columns, rowBytes});
    for (int64_t i = 0; i < std::ssize(zeros); ++i)
      zeros[i] =
          unpacked(given.elements<uint8_t>().subspan(i / blocks * rowBytes), i % blocks, bits);
  }
  Tensor weights(node.input(0).element(), {columns, depth});
  if (!isFloat(weights.element()))
    fail("a float type is expected, not {}", node.input(0).type().toString());
  for (int64_t column = 0; column < columns; ++column) {
    const auto row = packed.elements<uint8_t>().subspan(column * blocks * (block / 8 * bits));
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t group = column * blocks + k / block;
      weights.set(column * depth + k,
                  Scalar::ofReal((unpacked(row, k, bits) - zeros[group]) * scales[group]));
    }
  }
  const Value y =
      matMul(node.input(0), transposeMatrices(constant(node.graph(), spilled(std::move(weights)))));
  return node.has(5) ? y + node.input(5) : y;
}

}  // namespace

Value saturate(Value x, ElementType to) { return clampTo(apply(Function::Round, {x}), to); }

// The division is a true one, in x's type, because the rounding after it would magnify any error.
Value quantize(Value x, Value scale, Value zeroPoint) {
  const Value steps = cast(apply(Function::Round, {x / scale}), accumulatorOf(x.element()));
  return clampTo(steps + cast(zeroPoint, steps.element()), zeroPoint.element());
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

std::vector<Converter> quantizationConverters() {
  return {
      {"QuantizeLinear", 10, lowerQuantizeLinear},
      {"DequantizeLinear", 10, lowerDequantizeLinear},
      {"DynamicQuantizeLinear", 11, [](const Node& n) { return quantizeDynamically(n.input(0)); }},
      {"MatMulInteger", 10, lowerMatMulInteger},
      microsoft("QuantizeLinear", lowerQuantizeLinear, {"axis"}),
      microsoft("DequantizeLinear", lowerDequantizeLinear, {"axis"}),
      microsoft("MatMulNBits", lowerMatMulNBits,
                {"K", "N", "accuracy_level", "bits", "block_size", "weight_prepacked"}),
      microsoft("MatMulIntegerToFloat", lowerMatMulIntegerToFloat),
      microsoft("DynamicQuantizeMatMul", lowerDynamicQuantizeMatMul),
  };
}

}  // namespace mir::onnx
