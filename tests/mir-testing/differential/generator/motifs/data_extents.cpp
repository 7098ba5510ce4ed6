// Motifs whose results have an extent that only the data tells.

#include "generator/motifs.h"

namespace mir::test {
namespace {

using enum ElementType;
using enum Function;

Value exactVersionOf(Generator& g, Value x) {
  return g.scope().isExact(x) ? x : g.exactOperand(x.shape(), x.element());
}

Dim extentFromData(Generator& g, const Dim& most, Value x) {
  return measure(g, exactCount(g, most, x), most);
}

// Either end's way of naming a position below `limit`, in a sequence of `length` items.
Value positionIn(Generator& g, int64_t limit, int64_t length, Value x) {
  if (g.oneIn(2)) return exactCount(g, limit - 1, x);
  return dimValue(g.graph(), -1 - g.below(length));
}

}  // namespace

Value selectedPositions(Generator& g, Value x, int64_t axis) {
  const Value mask = exactMask(g, {x.extent(axis)}, x);
  return g.graph().add(ops::NonZero{{g.define(x.extent(axis))}}, {mask});
}

Dim measure(Generator& g, Value count, const Dim& most) {
  Dim symbol = g.define(most);
  g.graph().add(ops::Measure{{symbol}}, {count});
  return symbol;
}

Value compress(Generator& g, Value x) {
  if (g.oneIn(4)) x = reshape(x, {product(x.shape())});
  const int64_t axis = g.axisOf(x);
  const Value positions = selectedPositions(g, x, axis);
  if (g.oneIn(8)) return positions;
  const Value kept = gather(x, {positions}, axis);
  if (!g.oneIn(4)) return kept;
  return g.graph().add(ops::Scatter{axis}, {x, unary(g, kept), positions});
}

Value deduplicate(Generator& g, Value x) {
  const int64_t axis = g.axisOf(x);
  const Dim& whole = x.extent(axis);
  const int64_t width = g.pick({0, 1, 1, 1, 2});
  const Value keys = g.exactOperand({whole, width}, g.pick({x.element(), I64}));
  const Value firsts = g.graph().add(ops::Unique{{g.define(whole)}}, {keys});
  const Value distinct = gather(x, {firsts}, axis);
  return g.oneIn(3) ? gather(distinct, {firsts.producer().result(1)}, axis) : distinct;
}

Value suppress(Generator& g, Value x) {
  constexpr int64_t kBoxColumn = 2;
  const int64_t axis = g.axisOf(x);
  const Dim& boxes = x.extent(axis);
  const int64_t classes = 1 + g.below(2);
  const std::vector<Value> operands = {
      g.exactOperand({1, boxes, 4}, F32), g.exactOperand({1, classes, boxes}, F32),
      exactCount(g, boxes, x), scalar(g.graph(), F32, 0.25), g.exactOperand({}, F32)};
  const Value kept = g.graph().add(ops::NonMaxSuppression{{g.define(boxes * classes)}}, operands);
  return gather(x, {squeeze(slice(kept, 1, kBoxColumn, 1), 1)}, axis);
}

// Cuts, pads or repeats by a count.
Value resize(Generator& g, Value x) {
  const int64_t axis = g.axisOf(x);
  const Dim& whole = x.extent(axis);
  if (g.oneIn(2)) {
    const Dim length = extentFromData(g, whole, x);
    const Dim kept = min(length, whole);
    return slice(x, axis, g.oneIn(2) ? 0 : whole - kept, kept);
  }
  const Dim count = extentFromData(g, g.number(), x);
  if (x.rank() < 5 && g.oneIn(2)) {
    const Value steps = cast(iota(g.graph(), count), x.element());
    return unsqueeze(x, axis) + alongAxis(steps, axis, x.rank() + 1);
  }
  const Value padding = broadcastTo(scalarLike(x, g.below(2)), withExtent(x.shape(), axis, count));
  return concat(g.oneIn(2) ? std::vector{x, padding} : std::vector{padding, x}, axis);
}

Value takeBest(Generator& g, Value x) {
  need(x.rank() > 0);
  const Value scores = exactVersionOf(g, x);
  const Dim count = extentFromData(g, x.extent(-1), x);
  const Value best = g.graph().add(ops::TopK{min(count, x.extent(-1)), g.oneIn(2)}, {scores});
  return x.rank() <= 2 && g.oneIn(2) ? gather(x, {best}, x.rank() - 1) : best;
}

// The items differ along one axis.
Value editSequence(Generator& g, Value x) {
  const int64_t axis = g.axisOf(x);
  const Value other = g.operand(withExtent(x.shape(), axis, g.extent()), x.element());
  const Dim longest = max(x.extent(axis), other.extent(axis));
  const Type type = {x.element(), {}, Container::Sequence};
  Value sequence = g.graph().add(ops::Pack{type}, {x, other});
  int64_t length = 2;
  if (g.oneIn(2)) {
    const Value item = unary(g, x);
    sequence = g.graph().add(ops::Splice{}, {sequence, positionIn(g, length + 1, length, x), item});
    ++length;
  }
  if (g.oneIn(3)) {
    sequence = g.graph().add(ops::Splice{}, {sequence, positionIn(g, length, length, x)});
    --length;
  }
  if (g.oneIn(2)) {
    const Dim total = g.define(longest * length);
    const Shape joined = withExtent(x.shape(), axis, total);
    return g.graph().add(ops::Join{.axis = axis, .shape = joined, .defines = {total}}, {sequence});
  }
  const Value last = g.graph().add(ops::Length{}, {sequence}) - 1;
  const Value position = g.oneIn(3) ? last : positionIn(g, length, length, x);
  const Dim extent = g.define(longest);
  const Type item = {x.element(), withExtent(x.shape(), axis, extent)};
  return g.graph().add(ops::Item{item, {extent}}, {sequence, position});
}

}  // namespace mir::test
