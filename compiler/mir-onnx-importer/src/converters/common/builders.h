#pragma once

#include <span>
#include <vector>

#include "mir/builder.h"
#include "mir/ir/axes.h"

/// Adds to mir/builder.h the small compositions that many converters use.
namespace mir::onnx {

inline Shape asDims(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }

inline Shape concatShapes(Shape front, std::span<const Dim> back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

/// The axes of x from `first` on.
inline Axes axesFrom(Value x, int64_t first) {
  const Axes all = identityPermutation(x.rank());
  return {all.begin() + first, all.end()};
}

// Sources

Value filled(Graph& graph, ElementType element, Shape shape, double value);
/// An extent as a scalar of like's element type.
Value extentLike(Value like, const Dim& extent);
/// 0, 1, 2... along `axis` of a tensor shaped like `shape`.
Value positionsAlong(Graph& graph, const Shape& shape, int64_t axis);

// Arithmetic

/// The upper bound wins if they cross.
Value clamp(Value x, Value low, Value high);
Value clamp(Value x, double low, double high);
Value equal(Value a, Value b);
Value lessOrEqual(Value a, Value b);
Value logicalAnd(Value a, Value b);
/// How many of start, start + step... come before `limit`. All are i64, and nothing overflows.
Value countSteps(Value start, Value limit, Value step);
Value softmax(Value x, int64_t axis);
Value logSoftmax(Value x, int64_t axis);

// Shapes

/// x as [leading axes..., the product of the axes from `axis` on].
Value flattenFrom(Value x, int64_t axis);
/// Requires `x` to broadcast one way to `shape`, and returns it as it is.
Value requireBroadcastable(Value x, const Shape& shape);
Value reversed(Value x, int64_t axis);
/// Position `index` of an axis, without that axis.
Value pick(Value x, int64_t axis, const Dim& index);
/// Joins the parts along a new axis.
Value stack(std::vector<Value> parts, int64_t axis);
/// Each position of the axis `repeats` times in a row.
Value repeatInterleave(Value x, int64_t axis, const Dim& repeats);
Value padWithConstant(Value x, int64_t axis, const Dim& before, const Dim& after, Value filler);

// Indexing

/// An index for each axis: `indices` for `axis`, and their own positions for the others.
std::vector<Value> coordinatesAlong(Value indices, int64_t axis);
/// An index for each of the leading axes, from the tuples along the last axis of `indices`.
std::vector<Value> coordinatesFromTuples(Value indices);
Value scatter(const ops::Scatter& op, Value data, Value updates, const std::vector<Value>& indices);

}  // namespace mir::onnx
