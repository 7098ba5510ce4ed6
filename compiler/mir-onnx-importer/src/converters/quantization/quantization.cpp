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

struct Quantized {
  Value values;
  Value scale;
  Value zeroPoint;
};

// From a range that is widened to include 0.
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

Value dequantizeProduct(Value product, Value scaleA, Value scaleB, Value bias) {
  const Value y =
      cast(cast(product, F32) * (cast(scaleA, F32) * cast(scaleB, F32)), scaleB.element());
  return bias ? y + bias : y;
}

Value lowerMatMulIntegerToFloat(const Node& node) {
  enum Input : uint8_t { kA, kB, kAScale, kBScale, kAZeroPoint, kBZeroPoint, kBias };
  const Value product =
      integerMatMul(node.input(kA), node.input(kB), node.optionalInput(kAZeroPoint),
                    node.optionalInput(kBZeroPoint));
  return dequantizeProduct(product, node.input(kAScale), node.input(kBScale),
                           node.optionalInput(kBias));
}

Value lowerDynamicQuantizeMatMul(const Node& node) {
  enum Input : uint8_t { kA, kB, kBScale, kBZeroPoint, kBias };
  const Quantized a = quantizeDynamically(node.input(kA));
  const Value product =
      integerMatMul(a.values, node.input(kB), a.zeroPoint, node.optionalInput(kBZeroPoint));
  return dequantizeProduct(product, a.scale, node.input(kBScale), node.optionalInput(kBias));
}

// Element `index` of a row of packed `bits`-bit numbers, lowest bits first.
int unpacked(std::span<const uint8_t> row, int64_t index, int64_t bits) {
  return (row[index * bits / 8] >> (index * bits % 8)) & ((1 << bits) - 1);
}

// One for each block of each column. They are packed like the weights if they are u8, and lie in
// the middle of the range if the input is left out.
std::vector<double> blockZeroPoints(const Node& node, size_t input, int64_t columns, int64_t blocks,
                                    int64_t bits) {
  std::vector<double> zeros(columns * blocks, 1 << (bits - 1));
  if (!node.has(input)) return zeros;
  if (node.input(input).element() != U8)
    return node.constant(input).reshaped({columns, blocks}).toReals();
  const int64_t rowBytes = (blocks * bits + 7) / 8;
  const Tensor given = node.constant(input).reshaped({columns, rowBytes});
  for (int64_t column = 0; column < columns; ++column) {
    const auto row = given.elements<uint8_t>().subspan(column * rowBytes);
    for (int64_t i = 0; i < blocks; ++i) zeros[column * blocks + i] = unpacked(row, i, bits);
  }
  return zeros;
}

// The weights are expanded once, here, so that the backends pack them like any others.
Value lowerMatMulNBits(const Node& node) {
  enum Input : uint8_t { kA, kWeights, kScales, kZeroPoints, kGroupIndices, kBias };
  refuseFlags(node, {"weight_prepacked"});
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const int64_t bits = node.integer("bits", 4);
  const int64_t block = node.integer("block_size");
  if (depth < 1 || columns < 1) fail("K and N are {} and {}, but must be positive", depth, columns);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits is {}, but must be 2, 4 or 8", bits);
  if (block < 8 || block % 8 != 0) fail("block_size is {}, but must be a multiple of 8", block);
  const int64_t blocks = *ceilDiv(Dim(depth), block).constant();
  const int64_t blockBytes = block / 8 * bits;
  const Tensor packed = node.constant(kWeights).reshaped({columns, blocks, blockBytes});
  const std::vector<double> scales = node.constant(kScales).reshaped({columns, blocks}).toReals();
  if (packed.element() != U8) fail("the weights must be u8, not {}", packed.type().toString());

  const std::vector<double> zeros = blockZeroPoints(node, kZeroPoints, columns, blocks, bits);
  Tensor weights(node.input(kA).element(), {columns, depth});
  if (!isFloat(weights.element()))
    fail("a float type is expected, not {}", node.input(kA).type().toString());
  for (int64_t column = 0; column < columns; ++column) {
    const auto row = packed.elements<uint8_t>().subspan(column * blocks * blockBytes);
    for (int64_t k = 0; k < depth; ++k) {
      const int64_t group = column * blocks + k / block;
      const double weight = (unpacked(row, k, bits) - zeros[group]) * scales[group];
      weights.set(column * depth + k, Scalar::ofReal(weight));
    }
  }
  const Value expanded = constant(node.graph(), spilled(std::move(weights)));
  const Value y = matMul(node.input(kA), transposeMatrices(expanded));
  return node.has(kBias) ? y + node.input(kBias) : y;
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

std::vector<Converter> quantizationConverters() {
  return {
      {"QuantizeLinear", 10, lowerQuantizeLinear},
      {"DequantizeLinear", 10, lowerDequantizeLinear},
      {"DynamicQuantizeLinear", 11, lowerDynamicQuantizeLinear},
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
