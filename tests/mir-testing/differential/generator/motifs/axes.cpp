// Motifs that move, pick or reduce elements along axes.

#include "generator/motifs.h"
#include "mir/dims/logic.h"

namespace mir::test {

using enum ElementType;
using enum Function;
using ops::Reduction;

Value permute(Generator& g, Value x) {
  return g.oneIn(2) ? transposeMatrices(x) : transpose(x, g.permutation(x.rank()));
}

Value regroup(Generator& g, Value x) {
  if (x.rank() < 5 && g.oneIn(3)) return unsqueeze(x, g.below(x.rank() + 1));
  const int64_t axis = g.axisOf(x);
  Shape shape = x.shape();
  const int64_t factor = g.pick({2, 3, 4});
  if (const auto quotient = exactQuotient(shape[axis], factor); quotient && x.rank() < 5) {
    shape[axis] = *quotient;
    shape.insert(shape.begin() + axis + g.below(2), factor);
  } else {
    need(axis > 0);
    shape[axis - 1] = shape[axis - 1] * shape[axis];
    shape.erase(shape.begin() + axis);
  }
  return reshape(x, shape);
}

Value repeat(Generator& g, Value x) {
  need(x.rank() < 5);
  const int64_t axis = g.below(x.rank() + 1);
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, g.knownExtent());
  return broadcastTo(unsqueeze(x, axis), shape);
}

Value cut(Generator& g, Value x) {
  const int64_t axis = g.axisOf(x);
  const Dim& whole = x.extent(axis);
  if (g.oneIn(4)) return slice(x, axis, whole - 1, whole, -1);
  const Dim start = min(whole, g.below(3));
  const int64_t step = 1 + g.below(3);
  return slice(x, axis, start, ceilDiv(whole - start, step), step);
}

Value join(Generator& g, Value x) {
  const int64_t axis = g.axisOf(x);
  std::vector<Value> parts = {x};
  for (int64_t count = 1 + g.below(2); count > 0; --count) {
    Shape shape = x.shape();
    if (g.oneIn(2)) shape[axis] = g.extent();
    const Value part = g.operand(shape, x.element());
    parts.insert(parts.begin() + g.below(parts.size() + 1), part);
  }
  return concat(parts, axis);
}

Value lookUp(Generator& g, Value x) {
  const int64_t axis = g.axisOf(x);
  const Dim& whole = x.extent(axis);
  need(provablyAtMost(1, whole));
  const Shape shape = g.randomShape(g.below(x.rank() < 4 ? 3 : 2));
  const Value positions =
      apply(g.pick({Mod, Rem}), {g.operand(shape, I64), dimValue(g.graph(), whole)});
  const Value gathered = gather(x, {positions}, axis);
  if (!g.oneIn(3)) return gathered;
  const Value updates = g.operand(gathered.shape(), x.element());
  return g.graph().add(ops::Scatter{axis, g.oneIn(2), g.pick({Reduction::Sum, Reduction::Max})},
                       {x, updates, positions});
}

Value fold(Generator& g, Value x) {
  Axes axes = {g.axisOf(x)};
  if (g.oneIn(6)) return g.graph().add(ops::Cumulative{Reduction::Sum, axes[0]}, {x});
  if (g.oneIn(10))
    return g.graph().add(ops::TopK{min(x.extent(-1), 1 + g.below(2)), g.oneIn(2)}, {x});
  if (const int64_t other = g.below(x.rank()); other != axes[0] && g.oneIn(2))
    axes.push_back(other);
  using enum Reduction;
  const Value folded = reduce(g.pick({Sum, Sum, Mean, Mean, Max, Min, Product}), x, axes);
  return g.oneIn(3) ? x - folded : g.oneIn(2) ? squeeze(folded, axes[0]) : folded;
}

}  // namespace mir::test
