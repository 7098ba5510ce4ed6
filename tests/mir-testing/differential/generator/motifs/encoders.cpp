// Encoders of padded batches, and the ways in which models read them.

#include <cmath>

#include "generator/motifs.h"

namespace mir::test {
namespace {

using enum ElementType;
using enum Function;
using ops::Reduction;

constexpr int64_t kHeads = 2;

// NaN at a padded position would reach the real ones, and a huge score would undo the mask.
Value tameInput(Generator& g, const Shape& shape) {
  const Value x = g.input(shape, F32);
  return apply(Tanh, {select(apply(IsNaN, {x}), scalarLike(x, 0), x)});
}

// [batch, length, width] with bool[batch, length] -> the same
Value selfAttend(Generator& g, Value x, Value isReal) {
  const Dim length = x.extent(1);
  const int64_t width = x.extent(2).constant().value();
  const auto heads = [&] {
    const Value projected = fullyConnected(x, g.weight({width, width}, F32));
    return transpose(reshape(projected, {x.extent(0), length, kHeads, width / kHeads}),
                     {0, 2, 1, 3});
  };
  const Value queries = heads();
  Value scores = fullyConnected(queries, transposeMatrices(heads()));
  if (g.oneIn(3)) scores = scores + tameInput(g, {kHeads, length, length});

  // One mask in eight hides the queries instead, and one in five is too weak to hide anything.
  Value isSeen = unsqueeze(unsqueeze(isReal, 1), g.oneIn(8) ? 3 : 1);
  if (g.oneIn(3)) {
    const Value positions = iota(g.graph(), length);
    isSeen = apply(And, {isSeen, apply(LessOrEqual, {positions, unsqueeze(positions, 1)})});
  }
  const Value never = scalarLike(x, g.pick<double>({-INFINITY, -largestOf(F32), -1e9, -1e4, -3}));
  scores =
      g.oneIn(2) ? select(isSeen, scores, never) : scores + select(isSeen, scalarLike(x, 0), never);
  Value weights = g.graph().add(ops::Softmax{3}, {scores});
  weights = select(apply(IsNaN, {weights}), scalarLike(x, 0), weights);
  return x + reshape(transpose(fullyConnected(weights, heads()), {0, 2, 1, 3}), x.shape());
}

Value feedForward(Generator& g, Value x) {
  const Value normal = g.graph().add(ops::Norm{.epsilon = 0.25}, {x});
  return apply(Tanh, {fullyConnected(normal, g.weight({x.extent(2), x.extent(2)}, F32))});
}

// Padded positions reach real ones through each of these.
Value mixPositions(Generator& g, Value x) {
  if (g.oneIn(3)) return x - reduce(Reduction::Mean, x, {g.oneIn(2) ? 1 : 0});
  if (g.oneIn(2)) return x + slice(x, 1, x.extent(1) - 1, x.extent(1), -1);
  return apply(Tanh, {g.graph().add(ops::Cumulative{.axis = 1}, {x})});
}

Value readTokens(Generator& g, Value x, Value isReal) {
  const Value flags = unsqueeze(g.oneIn(5) ? g.input(isReal.shape(), Bool) : isReal, 2);
  switch (g.below(6)) {
    case 0:
      return reduce(Reduction::Sum, x * cast(flags, F32), {1});
    case 1:
      return reduce(Reduction::Max, select(flags, x, scalarLike(x, -9)), {1});
    case 2:
      return fullyConnected(transposeMatrices(cast(flags, F32)), x);
    case 3:
      need(provablyAtMost(1, x.extent(1)));
      return gather(x, {scalar(g.graph(), I64, g.oneIn(2) ? 0 : -1)}, 1);
    case 4:
      return reduce(Reduction::Sum, x, {1});
    default:
      return x;
  }
}

}  // namespace

Value maskedEncoder(Generator& g, Value x) {
  const Dim batch = g.extent();
  const Dim length = g.extent();
  const Value isReal = g.input({batch, length}, Bool);
  Value tokens = tameInput(g, {batch, length, kHeads * g.pick({1, 2, 5})});
  for (int64_t layers = 1 + g.below(2); layers > 0; --layers) {
    tokens = feedForward(g, selfAttend(g, tokens, isReal));
    if (g.oneIn(6)) tokens = mixPositions(g, tokens);
  }
  const Value result = readTokens(g, tokens, isReal);
  return result + reduce(Reduction::Max, reshape(cast(x, F32), {product(x.shape())}), {0});
}

}  // namespace mir::test
