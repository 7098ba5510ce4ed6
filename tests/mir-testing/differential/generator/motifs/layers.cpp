// Products, and the layers of a transformer.

#include <cmath>

#include "generator/motifs.h"
#include "mir/dims/logic.h"

namespace mir::test {
namespace {

using enum ElementType;
using enum Function;
using ops::Reduction;

Value affine(Generator& g, Value x, int64_t width) {
  need(x.rank() >= 2);
  const Value weights = g.oneIn(2)
                            ? g.weight({x.extent(-1), width}, x.element())
                            : transposeMatrices(g.weight({width, x.extent(-1)}, x.element()));
  const Value y = fullyConnected(x, weights);
  return g.oneIn(4) ? y : commuted(g, Add, y, g.weight({width}, x.element()));
}

Value masked(Generator& g, Value scores) {
  if (g.oneIn(3)) return commuted(g, Add, scores, g.partner(scores));
  const Value allowed =
      g.oneIn(2) ? g.operand(g.broadcastable(scores.shape()), Bool)
                 : apply(LessOrEqual, {iota(g.graph(), scores.extent(-1)),
                                       unsqueeze(iota(g.graph(), scores.extent(-2)), 1)});
  const Value never =
      scalarLike(scores, g.pick<double>({-INFINITY, -largestOf(scores.element()), -1e4}));
  return g.oneIn(2) ? select(allowed, scores, never)
                    : scores + select(allowed, scalarLike(scores, 0), never);
}

}  // namespace

Value multiply(Generator& g, Value x) {
  need(x.rank() >= 2);
  const bool isLeft = !g.oneIn(4);
  Shape shape = g.broadcastable({x.shape().begin(), x.shape().end() - 2});
  shape.push_back(isLeft ? x.extent(-1) : g.extent());
  shape.push_back(isLeft ? g.extent() : x.extent(-2));
  const Value own = g.oneIn(4) ? scale(g, x) : x;
  const Value other =
      sometimes(g, scale, g.oneIn(8) ? transposeMatrices(x) : g.operand(shape, x.element()));
  const Value y = isLeft ? fullyConnected(own, other) : fullyConnected(other, own);
  return g.oneIn(2) ? y : sometimes(g, permute, sometimes(g, scale, y));
}

Value linear(Generator& g, Value x) {
  const Value y = affine(g, x, g.oneIn(3) ? x.extent(-1).constant().value_or(1) : g.number());
  return sometimes(g, binary, sometimes(g, g.oneIn(3) ? activation : unary, y));
}

Value projections(Generator& g, Value x) {
  const int64_t width = g.number();
  const Value gate = sometimes(g, activation, affine(g, x, width));
  const Value up = affine(g, x, width);
  return g.oneIn(2) ? gate * up : concat({gate * up, affine(g, x, g.number())}, x.rank() - 1);
}

// A dynamically quantised layer: bytes times bytes, less their zero points, and then scaled.
Value multiplyBytes(Generator& g, Value x) {
  need(x.rank() >= 2);
  x = real(x);
  const Value rounded = apply(Round, {x * 50 + 128});
  const Value bytes =
      g.oneIn(2) ? cast(minimum(maximum(rounded, scalarLike(x, 0)), scalarLike(x, 255)), U8)
                 : g.operand(x.shape(), g.pick({U8, I8}));
  const Dim width = g.number();
  const Value weights = g.weight({x.extent(-1), width}, g.pick({I8, I8, U8}));
  Value sums = fullyConnected(bytes, weights);
  if (g.oneIn(2))
    sums = sums - cast(g.input({}, U8), I32) * reduce(Reduction::Sum, cast(weights, I32), {0});
  return g.oneIn(4) ? sums
                    : sometimes(g, binary, cast(sums, F32) * (g.weight({width}, F32) / 4096));
}

Value softmax(Generator& g, Value x) {
  return g.graph().add(ops::Softmax{g.axisOf(x), g.oneIn(4)}, {real(x)});
}

Value norm(Generator& g, Value x) {
  need(x.rank() > 0);
  const ElementType element = real(x).element();
  x = g.oneIn(4) ? cast(x, F32) : real(x);
  const auto mean = [&](Value of) {
    return reduce(Reduction::Mean, of, {g.oneIn(12) ? 0 : x.rank() - 1});
  };
  const Value centred = g.oneIn(3) ? x : x - mean(x);
  const Value squared = g.oneIn(12) ? x : centred;
  const Value variance =
      mean(g.oneIn(2) ? squared * squared : apply(Pow, {squared, scalarLike(x, 2)}));
  const double epsilon = g.pick({1e-5, 1e-3, 0.25});
  const Value spread =
      g.oneIn(12) ? apply(Sqrt, {variance}) + epsilon : apply(Sqrt, {variance + epsilon});
  Value y =
      cast(g.oneIn(2) ? centred / spread : commuted(g, Mul, centred, scalarLike(x, 1) / spread),
           element);
  if (!g.oneIn(4)) y = commuted(g, Mul, y, g.weight({x.extent(-1)}, element));
  return g.oneIn(2) ? y : y + g.weight({x.extent(-1)}, element);
}

Value rotary(Generator& g, Value x) {
  need(x.rank() > 0);
  const int64_t axis = x.rank() - 1;
  const Dim half = floorDiv(x.extent(axis), 2);
  const Value low = slice(x, axis, 0, half);
  const Value high = slice(x, axis, half, x.extent(axis) - half);
  const Value turned = g.oneIn(6) ? concat({high, apply(Neg, {low})}, axis)
                                  : concat({apply(Neg, {high}), low}, axis);
  const Value straight = x * g.partner(x);
  return straight + turned * g.partner(x);
}

Value attention(Generator& g, Value x) {
  need(x.rank() >= 2);
  x = real(x);
  const Dim length = g.oneIn(2) ? x.extent(-2) : g.extent();
  const auto heads = x.rank() == 4 && g.oneIn(2) ? exactQuotient(x.extent(1), 2) : std::nullopt;
  const auto keysOrValues = [&](const Dim& width) {
    if (!heads) {
      Shape shape(x.shape().begin(), x.shape().end() - 2);
      if (g.oneIn(4)) shape = g.broadcastable(shape);
      shape.insert(shape.end(), {length, width});
      return g.operand(shape, x.element());
    }
    const Value shared = unsqueeze(g.operand({x.extent(0), *heads, length, width}, x.element()), 2);
    return reshape(broadcastTo(shared, {x.extent(0), *heads, 2, length, width}),
                   {x.extent(0), x.extent(1), length, width});
  };
  const Value keys = transposeMatrices(keysOrValues(x.extent(-1)));
  Value scores = sometimes(g, scale, fullyConnected(g.oneIn(4) ? scale(g, x) : x, keys));
  scores = sometimes(g, masked, scores);
  if (g.oneIn(3)) scores = cast(scores, F32);
  Value weights =
      g.graph().add(ops::Softmax{scores.rank() - (g.oneIn(12) ? 2 : 1), g.oneIn(20)}, {scores});
  if (g.oneIn(4))
    weights = select(apply(IsNaN, {weights}), scalarLike(weights, g.oneIn(8) ? 1 : 0), weights);
  const Value y = fullyConnected(cast(weights, x.element()),
                                 keysOrValues(g.oneIn(2) ? x.extent(-1) : g.extent()));
  return y.rank() == 4 && g.oneIn(2) ? transpose(y, {0, 2, 1, 3}) : y;
}

}  // namespace mir::test
