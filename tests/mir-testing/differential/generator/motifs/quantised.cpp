// Layers between Quantize and Dequantize, with near misses that must stay in float.

#include "generator/motifs.h"
#include "mir/ir/quantization.h"

namespace mir::test {
namespace {

using enum ElementType;

struct Grid {
  Value scale;
  Value zeroPoint;
};

Value anyBytes(Generator& g, ElementType type, const Extents& shape, int spread = 256) {
  Tensor bytes(type, shape);
  for (uint8_t& byte : bytes.elements<uint8_t>())
    byte = g.below(spread) - spread / 2 + (type == U8 ? 128 : 0);
  return constant(g.graph(), bytes);
}

Value anyScales(Generator& g, const Extents& shape, double most) {
  Tensor scales(F32, shape);
  for (float& scale : scales.elements<float>()) scale = static_cast<float>(most / (1 + g.below(7)));
  return constant(g.graph(), scales);
}

Grid anyGrid(Generator& g) {
  const Value scale = anyScales(g, {}, 0.05);
  const ElementType type = g.pick({U8, U8, I8});
  if (g.oneIn(3)) return {scale, scalar(g.graph(), type, rangeOf(type).lowest)};
  return {scale, anyBytes(g, type, {})};
}

Value onGrid(Value x, const Grid& grid) {
  return dequantize({quantize(x, grid.scale, grid.zeroPoint), grid.scale, grid.zeroPoint});
}

// Its ranges are each over the axes from `firstAxis` on, if they come from the data.
Value quantisedInput(Generator& g, Value x, int64_t firstAxis) {
  x = cast(x, F32);
  if (g.oneIn(8)) return x;
  if (!g.oneIn(4) || g.recipe().oddFloats) return onGrid(x, anyGrid(g));
  if (g.oneIn(2)) return dequantize(quantizeDynamically(x));
  Axes axes;
  for (int64_t axis = g.oneIn(6) ? 0 : firstAxis; axis < x.rank(); ++axis) axes.push_back(axis);
  return dequantize(quantizeDynamically(x, axes));
}

Value quantisedWeights(Generator& g, const Extents& shape, int64_t channelAxis) {
  const ElementType type = g.pick({I8, I8, U8});
  const int64_t axis = g.oneIn(8) ? g.below(shape.size()) : channelAxis;
  Extents parameters(shape.size(), 1);
  if (!g.oneIn(3)) parameters[axis] = shape[axis];
  const Value values = anyBytes(g, type, shape, g.pick({16, 64, 256}));
  const Value scales = anyScales(g, parameters, 0.004);
  return dequantize(
      {values, scales, g.oneIn(2) ? anyBytes(g, type, parameters, 8) : anyBytes(g, type, {}, 1)});
}

// A bias, a clamp, a step back to bytes and a residual, each or not.
Value finishLayer(Generator& g, Value y, int64_t channelAxis) {
  if (g.oneIn(2)) y = y + alongAxis(g.weight({y.extent(channelAxis)}, F32), channelAxis, y.rank());
  if (g.oneIn(3)) y = apply(Function::Relu, {y});
  if (g.oneIn(5)) y = minimum(y, scalarLike(y, 0.6));
  if (g.oneIn(3)) return y;
  y = onGrid(y, anyGrid(g));
  if (g.oneIn(2)) return y;
  const Value residual = g.operand(y.shape(), F32);
  y = commuted(g, Function::Add, y, onGrid(residual, anyGrid(g)));
  return onGrid(y, anyGrid(g));
}

}  // namespace

Value quantisedLinear(Generator& g, Value x) {
  need(x.rank() >= 2 && x.extent(-1).isConstant());
  const int64_t depth = *x.extent(-1).constant();
  const int64_t columns = g.number();
  const Value a = quantisedInput(g, x, x.rank() - 1);
  const Value b = g.oneIn(2) ? quantisedWeights(g, {depth, columns}, 1)
                             : transposeMatrices(quantisedWeights(g, {columns, depth}, 0));
  return finishLayer(g, fullyConnected(a, b), x.rank() - 1);
}

Value quantisedConv(Generator& g, Value x) {
  x = quantisedInput(g, image(g, x), 1);
  const int64_t channels = *x.extent(1).constant();
  const int64_t groups = g.oneIn(3) ? channels : 1;
  Extents shape = {groups > 1 ? groups * g.pick({1, 1, 2}) : g.number(), channels / groups};
  Extents kernel;
  const ops::Window slide = window(g, x, kernel);
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  return finishLayer(g, g.graph().add(ops::Conv{slide, groups}, {x, quantisedWeights(g, shape, 0)}),
                     1);
}

Value requantise(Generator& g, Value x) {
  const Grid grid = anyGrid(g);
  const auto between =
      g.pick<Motif>({unary, activation, permute, regroup, cut, join, lookUp, pool});
  const Value y = cast(between(g, onGrid(cast(x, F32), grid)), F32);
  return onGrid(y, g.oneIn(3) ? anyGrid(g) : grid);
}

}  // namespace mir::test
