// Operators from 8-bit tensors to 8-bit tensors, as onnxruntime's static quantiser writes them.

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/math/activations.h"
#include "converters/nn/pooling.h"
#include "converters/nn/windows.h"
#include "converters/quantization/quantization.h"
#include "mir/ir/axes.h"

namespace mir::onnx {
namespace {

using enum ElementType;

// Each operand is three inputs. Most operators have the scale and zero point of their result next.
enum Input : uint8_t { kA, kAScale, kAZeroPoint, kB, kBScale, kBZeroPoint };
constexpr size_t kInputsPerOperand = 3;
constexpr size_t kUnaryResultScale = kInputsPerOperand;
constexpr size_t kBinaryResultScale = 2 * kInputsPerOperand;

// The tensor, its scale and its optional zero point are the three inputs from `first` on.
Quantized operandAt(const Node& node, size_t first) {
  const auto parameter = [&](Value given) {
    return given && product(given.shape()) == 1 ? reshape(given, {}) : given;
  };
  return {node.input(first), cast(parameter(node.input(first + 1)), F32),
          parameter(node.optionalInput(first + 2))};
}

// The scale and the optional zero point are the two inputs from `first` on.
Value quantized(const Node& node, Value y, size_t first) {
  const Value zeroPoint =
      node.has(first + 1) ? reshape(node.input(first + 1), {}) : scalarLike(node.input(0), 0);
  return quantize(y, cast(reshape(node.input(first), {}), F32), zeroPoint);
}

Value lowerQLinearMatMul(const Node& node) {
  const Value y = quantizedMatMul(operandAt(node, kA), operandAt(node, kB));
  return quantized(node, y, kBinaryResultScale);
}

ops::Window windowOf(const Node& node, Value x, Value weights) {
  if (weights.rank() != x.rank())
    fail("weights {} don't suit the input {}", weights.type().toString(), x.type().toString());
  return readWindow(node, spatialShape(x), spatialShape(weights));
}

Value lowerConvInteger(const Node& node) {
  const Value x = node.input(0);
  const Value weights = node.input(1);
  const ops::IntegerConv op = {windowOf(node, x, weights), node.integer("group", 1)};
  const Value xZero = node.has(2) ? reshape(node.input(2), {}) : scalarLike(x, 0);
  const Value weightZero = node.has(3) ? node.input(3) : scalarLike(weights, 0);
  return node.graph().add(op, {x, weights, xZero, alongAxis(weightZero, 1, x.rank())});
}

int64_t channelAxis(const Node& node) {
  const int64_t last = static_cast<int64_t>(spatialRank(node.input(kA))) + 1;
  return node.flag("channels_last") ? last : 1;
}

Value lowerQLinearConv(const Node& node) {
  constexpr size_t kBias = 8;
  const int64_t channels = channelAxis(node);
  const Quantized x = {moveAxis(node.input(kA), channels, 1), reshape(node.input(kAScale), {}),
                       reshape(node.input(kAZeroPoint), {})};
  const Quantized weights = operandAt(node, kB);
  const ops::Window window = windowOf(node, x.values, weights.values);
  Value y = quantizedConv(x, weights, window, node.integer("group", 1));
  if (node.has(kBias)) {
    const Value bias = dequantize({node.input(kBias), x.scale * weights.scale, {}});
    y = y + requireBroadcastable(alongAxis(bias, 1, y.rank()), y.shape());
  }
  return moveAxis(quantized(node, y, kBinaryResultScale), 1, channels);
}

// One scale and one zero point serve the whole tensor.
Value dequantized(const Node& node, size_t first) {
  const Value zeroPoint = node.has(first + 2) ? reshape(node.input(first + 2), {}) : Value();
  return dequantize({node.input(first), reshape(node.input(first + 1), {}), zeroPoint});
}

Value lowerBinary(const Node& node, Function function) {
  const Value y = apply(function, {dequantized(node, kA), dequantized(node, kB)});
  return quantized(node, y, kBinaryResultScale);
}

Value lowerActivation(const Node& node, const char* name) {
  const Value y = namedActivation(name, dequantized(node, kA), {node.number("alpha", 0.01F)});
  return quantized(node, y, kUnaryResultScale);
}

Value lowerPool(const Node& node, bool isGlobal) {
  const int64_t channels = channelAxis(node);
  const Value x = moveAxis(dequantized(node, kA), channels, 1);
  const Value y = isGlobal ? reduce(ops::Reduction::Mean, x, axesFrom(x, 2)) : averagePool(node, x);
  return quantized(node, moveAxis(y, 1, channels), kUnaryResultScale);
}

Value lowerChannelsLastMaxPool(const Node& node) {
  const int64_t channels = static_cast<int64_t>(spatialRank(node.input(0))) + 1;
  return moveAxis(maxPool(node, moveAxis(node.input(0), channels, 1)), 1, channels);
}

Value lowerWhere(const Node& node) {
  // The condition comes before the operands.
  constexpr size_t kYes = 1;
  constexpr size_t kNo = kYes + kInputsPerOperand;
  constexpr size_t kResultScale = kNo + kInputsPerOperand;
  const Value y = select(node.input(0), dequantized(node, kYes), dequantized(node, kNo));
  return quantize(y, reshape(node.input(kResultScale), {}),
                  reshape(node.input(kResultScale + 1), {}));
}

Value lowerConcat(const Node& node) {
  // Here the scale and zero point of the result come first.
  constexpr size_t kFirstPart = 2;
  std::vector<Value> parts = {dequantized(node, kFirstPart)};
  for (size_t i = kFirstPart + kInputsPerOperand; i < node.inputCount(); i += kInputsPerOperand)
    parts.push_back(dequantized(node, i));
  const Value y = concat(parts, normalisedAxis(node.integer("axis"), parts[0].rank()));
  return quantize(y, reshape(node.input(0), {}), reshape(node.input(1), {}));
}

Value lowerSoftmax(const Node& node) {
  const Value x = dequantized(node, kA);
  const int64_t axis = normalisedAxis(node.integer("axis", -1), x.rank());
  const Value rows = node.integer("opset") < 13 ? flattenFrom(x, axis) : x;
  return quantized(node, reshape(softmax(rows, axis), x.shape()), kUnaryResultScale);
}

// The result stays a float unless it has a scale.
Value lowerGemm(const Node& node) {
  constexpr size_t kBias = 6;
  constexpr size_t kResultScale = 7;
  const auto matrix = [&](size_t index, const char* flag) {
    Quantized operand = operandAt(node, index);
    inputOfRank(node, index, 2);
    if (node.flag(flag)) operand.values = transposeMatrices(operand.values);
    return operand;
  };
  Quantized a = matrix(kA, "transA");
  a.scale = scaled(a.scale, node.number("alpha", 1));
  const Quantized b = matrix(kB, "transB");
  Value y = quantizedMatMul(a, b);
  if (node.has(kBias))
    y = y + dequantize({requireBroadcastable(node.input(kBias), y.shape()), a.scale * b.scale, {}});
  return node.has(kResultScale) ? quantized(node, y, kResultScale) : y;
}

}  // namespace

std::vector<Converter> quantizedOperatorConverters() {
  return {
      {"ConvInteger", 10, lowerConvInteger},
      {"QLinearMatMul", 10, lowerQLinearMatMul},
      {"QLinearConv", 10, lowerQLinearConv},
      microsoft(
          "QLinearConv", lowerQLinearConv,
          {"auto_pad", "channels_last", "dilations", "group", "kernel_shape", "pads", "strides"}),
      microsoft("NhwcMaxPool", lowerChannelsLastMaxPool,
                {"auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "strides"}),
      microsoft("QLinearWhere", lowerWhere),
      microsoft("QGemm", lowerGemm, {"alpha", "transA", "transB"}),
      microsoft("QLinearAdd", [](const Node& n) { return lowerBinary(n, Function::Add); }),
      microsoft("QLinearMul", [](const Node& n) { return lowerBinary(n, Function::Mul); }),
      microsoft("QLinearSigmoid", [](const Node& n) { return lowerActivation(n, "Sigmoid"); }),
      microsoft("QLinearLeakyRelu", [](const Node& n) { return lowerActivation(n, "LeakyRelu"); },
                {"alpha"}),
      microsoft("QLinearAveragePool",
                [](const Node& n) { return lowerPool(n, /*isGlobal=*/false); },
                {"auto_pad", "ceil_mode", "channels_last", "count_include_pad", "kernel_shape",
                 "pads", "strides"}),
      microsoft("QLinearGlobalAveragePool",
                [](const Node& n) { return lowerPool(n, /*isGlobal=*/true); }, {"channels_last"}),
      microsoft("QLinearConcat", lowerConcat, {"axis"}),
      microsoft("QLinearSoftmax", lowerSoftmax, {"axis", "opset"}),
  };
}

}  // namespace mir::onnx
