// Convolutions and pools.

#include "generator/motifs.h"

namespace mir::test {
namespace {

using enum Function;

// A layer of a real network: with enough channels for Winograd's algorithm to pay, or with more
// filters than one block of a product holds.
Value convolveWidely(Generator& g, ElementType element) {
  const bool isDeep = g.oneIn(2);
  const auto side = [&] {
    return g.oneIn(isDeep ? 2 : 6) ? Dim::symbol(g.pick({"a", "b"}))
                                   : Dim((isDeep ? 12 : 3) + g.below(g.recipe().largest / 16 + 4));
  };
  const int64_t channels = (isDeep ? 20 : 1) + g.below(20);
  const int64_t filters = isDeep ? 20 + g.below(30) : 100 + g.below(200);
  const Value x = sometimes(g, unary, g.input({1 + g.below(2), channels, side(), side()}, element));
  const int64_t stride = isDeep ? 1 : 1 + g.below(2);
  const int64_t size = isDeep ? 3 : g.pick({1, 3});
  const ops::Window slide = {
      {stride, stride}, {1, 1}, {g.below(size), size / 2}, {size / 2, g.below(size)}};
  const Value y =
      g.graph().add(ops::Conv{slide}, {x, g.weight({filters, channels, size, size}, element)});
  return sometimes(g, binary, sometimes(g, unary, sometimes(g, binary, y)));
}

}  // namespace

Value image(Generator& g, Value x) {
  if (x.rank() >= 3 && x.extent(1).isConstant() && provablyAtMost(1, x.extent(1))) return real(x);
  Shape shape = {g.oneIn(2) ? 1 : g.extent(), g.number()};
  for (int64_t rank = g.pick({1, 2, 2, 2}); rank > 0; --rank)
    shape.push_back(g.oneIn(2) ? g.extent() : 3 + g.below(g.recipe().largest / 8 + 6));
  return g.input(shape, real(x).element());
}

ops::Window window(Generator& g, Value x, Extents& kernel) {
  const bool isPlain = g.oneIn(2);
  const int64_t size = g.pick({1, 3, 3});
  ops::Window result;
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    kernel.push_back(isPlain ? size : 1 + g.below(4));
    result.strides.push_back(isPlain ? 1 : 1 + g.below(3));
    result.dilations.push_back(isPlain || !g.oneIn(4) ? 1 : 2);
    const int64_t reach = (kernel.back() - 1) * result.dilations.back();
    const int64_t before = isPlain ? size / 2 : g.below(reach + 1);
    const int64_t after = isPlain ? size / 2 : g.below(reach + 1);
    const bool fits = provablyAtMost(reach + 1, x.extent(axis) + before + after);
    result.padsBefore.emplace_back(before);
    result.padsAfter.emplace_back(fits ? after : reach - before);
  }
  return result;
}

Value convolve(Generator& g, Value x) {
  if (g.recipe().largest > 6 && g.oneIn(3)) return convolveWidely(g, real(x).element());
  x = image(g, x);
  if (g.oneIn(6)) {
    const int64_t axis = 2 + g.below(x.rank() - 2);
    Shape margin = x.shape();
    margin[axis] = 1;
    const Value pad = broadcastTo(scalarLike(x, g.oneIn(4) ? 1 : 0), margin);
    x = g.oneIn(2) ? concat({pad, x, pad}, axis) : concat({x, pad}, axis);
  }
  const int64_t channels = *x.extent(1).constant();
  const int64_t groups = g.oneIn(4) ? channels : channels % 2 == 0 && g.oneIn(5) ? 2 : 1;
  const int64_t filters = groups * (groups == channels ? g.pick({1, 1, 2}) : g.number());
  Extents kernel;
  const ops::Window slide = window(g, x, kernel);
  Shape shape = {filters, channels / groups};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  Value y = g.graph().add(ops::Conv{slide, groups}, {x, g.oneIn(8) ? g.operand(shape, x.element())
                                                                   : g.weight(shape, x.element())});
  for (int64_t count = g.below(4); count > 0; --count) {
    const Value each = alongAxis(g.weight({filters}, x.element()), 1, x.rank());
    y = g.oneIn(4) ? y / (each + 2) : commuted(g, g.pick({Add, Add, Sub, Mul}), y, each);
  }
  return sometimes(g, unary, g.oneIn(4) ? binary(g, y) : y);
}

Value pool(Generator& g, Value x) {
  x = image(g, x);
  using enum ops::Pooling;
  ops::Pool op = {g.pick({Max, Max, Sum, Mean, PaddedMean})};
  const ops::Window& slide = op.window = window(g, x, op.kernel);
  for (size_t i = 0; i < op.kernel.size(); ++i) {
    const Dim room = x.shape()[i + 2] + slide.padsBefore[i] + slide.padsAfter[i] -
                     (op.kernel[i] - 1) * slide.dilations[i] - 1;
    op.extents.push_back(floorDiv(room, slide.strides[i]) + 1);
  }
  return g.graph().add(op, {x});
}

}  // namespace mir::test
