#include "converters/common/builders.h"

#include "mir/support/format.h"
#include "shape_inference/constant_evaluation.h"

namespace mir::onnx {

Value filled(Graph& graph, ElementType element, Shape shape, double value) {
  return broadcastTo(scalar(graph, element, value), std::move(shape));
}

Value extentLike(Value like, const Dim& extent) {
  return cast(dimValue(like.graph(), extent), like.element());
}

Value positionsAlong(Graph& graph, const Shape& shape, int64_t axis) {
  return alongAxis(iota(graph, shape[axis]), axis, std::ssize(shape));
}

Value clamp(Value x, Value low, Value high) { return minimum(maximum(x, low), high); }

Value clamp(Value x, double low, double high) {
  return clamp(x, scalarLike(x, low), scalarLike(x, high));
}

Value equal(Value a, Value b) { return apply(Function::Equal, {a, b}); }

Value lessOrEqual(Value a, Value b) { return apply(Function::LessOrEqual, {a, b}); }

Value logicalAnd(Value a, Value b) { return apply(Function::And, {a, b}); }

Value countSteps(Value start, Value limit, Value step) {
  const auto distance = [](Value a, Value b) {
    return cast(maximum(a, b), ElementType::U64) - cast(minimum(a, b), ElementType::U64);
  };
  const Value zero = scalarLike(step, 0);
  const Value count = (distance(start, limit) - 1) / distance(step, zero) + 1;
  const Value approaches = select(less(step, zero), less(limit, start), less(start, limit));
  return select(approaches, cast(count, ElementType::I64), zero);
}

Value softmax(Value x, int64_t axis) { return x.graph().add(ops::Softmax{.axis = axis}, {x}); }

Value logSoftmax(Value x, int64_t axis) {
  return x.graph().add(ops::Softmax{.axis = axis, .log = true}, {x});
}

Value flattenFrom(Value x, int64_t axis) {
  Shape shape(x.shape().begin(), x.shape().begin() + axis);
  shape.push_back(product(std::span(x.shape()).subspan(axis)));
  return reshape(x, shape);
}

Value requireBroadcastable(Value x, const Shape& shape) {
  broadcastTo(x, shape);
  return x;
}

Value reversed(Value x, int64_t axis) {
  return x.extent(axis) == 1 ? x : slice(x, axis, x.extent(axis) - 1, x.extent(axis), -1);
}

Value pick(Value x, int64_t axis, const Dim& index) {
  return squeeze(slice(x, axis, index, 1), axis);
}

Value stack(std::vector<Value> parts, int64_t axis) {
  for (Value& part : parts) part = unsqueeze(part, axis);
  return concat(std::move(parts), axis);
}

Value repeatInterleave(Value x, int64_t axis, const Dim& repeats) {
  if (repeats == 1) return x;
  Shape spread = x.shape();
  Shape merged = x.shape();
  spread.insert(spread.begin() + axis + 1, repeats);
  merged[axis] = merged[axis] * repeats;
  return reshape(broadcastTo(unsqueeze(x, axis + 1), spread), merged);
}

Value padWithConstant(Value x, int64_t axis, const Dim& before, const Dim& after, Value filler) {
  const auto block = [&](const Dim& extent) {
    Shape shape = x.shape();
    shape[axis] = extent;
    return broadcastTo(filler, shape);
  };
  std::vector<Value> parts = {x};
  if (before != 0) parts.insert(parts.begin(), block(before));
  if (after != 0) parts.push_back(block(after));
  return concat(parts, axis);
}

std::vector<Value> coordinatesAlong(Value indices, int64_t axis) {
  std::vector<Value> coordinates;
  for (int64_t i = 0; i < indices.rank(); ++i)
    coordinates.push_back(i == axis ? indices
                                    : positionsAlong(indices.graph(), indices.shape(), i));
  return coordinates;
}

std::vector<Value> coordinatesFromTuples(Value indices) {
  if (indices.rank() == 0) fail("the indices must have rank 1 or more");
  const int64_t depth = staticExtent(indices.extent(-1), "the last extent of the indices");
  if (std::cmp_greater(depth, kMaxRank)) fail("an index can't have {} parts", depth);
  std::vector<Value> coordinates;
  for (int64_t i = 0; i < depth; ++i) coordinates.push_back(pick(indices, indices.rank() - 1, i));
  return coordinates;
}

Value scatter(const ops::Scatter& op, Value data, Value updates,
              const std::vector<Value>& indices) {
  std::vector<Value> operands = {data, updates};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return data.graph().add(op, std::move(operands));
}

}  // namespace mir::onnx
