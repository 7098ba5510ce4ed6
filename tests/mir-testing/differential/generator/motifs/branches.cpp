// Motifs with an If.

#include "generator/motifs/bodies.h"

namespace mir::test {
namespace {

// The branches of an If must agree on the element type and the rank, and on nothing else.
Value withElementAndRank(Value y, const Type& type) {
  y = cast(y, type.element);
  if (y.rank() <= type.rank()) return withRank(y, type.rank());
  need(type.rank() > 0);
  const auto kept = y.shape().end() - (type.rank() - 1);
  Shape shape = {product({y.shape().begin(), kept})};
  shape.insert(shape.end(), kept, y.shape().end());
  return reshape(y, shape);
}

// An extent on which the branches may differ becomes a new symbol.
std::vector<Value> addIf(Generator& g, Value condition, const Closure& yes, const Closure& no) {
  ops::If op = {.yes = yes.body, .no = no.body};
  for (size_t i = 0; i < yes.body->outputs().size(); ++i) {
    Type type = yes.outputType(i);
    for (int64_t axis = 0; axis < type.rank(); ++axis) {
      Dim& extent = type.shape[axis];
      const Dim& other = no.outputType(i).shape[axis];
      if (extent == other && g.isInScope(extent)) continue;
      extent = op.defines.emplace_back(g.define(max(extent, other)));
    }
    op.results.push_back(type);
  }
  const Operation& added = addWithCaptures(g, op, {condition}, {yes, no});
  std::vector<Value> results;
  for (size_t i = 0; i < added.resultCount(); ++i) results.push_back(added.result(i));
  return results;
}

}  // namespace

Value branch(Generator& g, Value x) {
  const Value condition = exactCondition(g, x);
  const Value other = g.pick(g.scope().pool);
  const bool hasSecondResult = g.oneIn(3);
  const auto build = [&] {
    if (g.oneIn(3)) g.scope().pool.push_back(g.scope().capture(other));
    const Value start = g.oneIn(10) ? g.weight(x.shape(), x.element()) : g.scope().capture(x);
    const Value y = workOn(g, start);
    std::vector<Value> outputs = {g.oneIn(3) ? fitted(y, start) : withElementAndRank(y, x.type())};
    if (hasSecondResult) outputs.push_back(withElementAndRank(g.pick(g.scope().pool), x.type()));
    return outputs;
  };
  const Closure yes = g.body(build);
  const Closure no = g.body(build);
  return pickResult(g, addIf(g, condition, yes, no));
}

// Takes one position of an axis if there is such a position. If not, that branch couldn't run.
Value guard(Generator& g, Value x) {
  const int64_t axis = g.axisOf(x);
  const int64_t position = g.below(4);
  const Value exists = less(dimValue(g.graph(), position), dimValue(g.graph(), x.extent(axis)));
  const Closure yes = g.body([&] {
    const Value data = g.oneIn(3) ? g.weight(x.shape(), x.element()) : g.scope().capture(x);
    if (g.oneIn(2)) return std::vector{slice(data, axis, position, 1)};
    return std::vector{gather(data, {dims(g.graph(), {position}, {1})}, axis)};
  });
  const Closure no = g.body(
      [&] { return std::vector{reduce(ops::Reduction::Sum, g.scope().capture(x), {axis})}; });
  return addIf(g, exists, yes, no)[0];
}

}  // namespace mir::test
