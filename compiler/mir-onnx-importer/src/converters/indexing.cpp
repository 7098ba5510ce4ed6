// Operators that choose elements by position.

#include <algorithm>

#include "converters/converters.h"
#include "mir/onnx/importer.h"

namespace mir::onnx {
namespace {

// Where `index` lies on an axis of `extent`, clamped to [low, high]. Exporters write "to the end"
// as the largest integer, which must not reach the arithmetic.
Dim resolveIndex(const Dim& index, const Dim& extent, const Dim& low, const Dim& high) {
  constexpr int64_t kBeyondAnyAxis = int64_t{1} << 59;
  if (provablyAtMost(kBeyondAnyAxis, index)) return high;
  if (provablyAtMost(index, -kBeyondAnyAxis)) return min(low, high);
  if (index == 0 && low == 0 && high == extent) return 0;
  const Dim fromStart = min(index, high);
  const Dim fromEnd = min(max(index + extent, low), high);
  return choose(isLess(index, 0), fromEnd, fromStart);
}

Value sliceAxis(Value x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  if (step == 0) fail("a step can't be 0");
  constexpr int64_t kLongestStep = int64_t{1} << 40;
  step = std::clamp(step, -kLongestStep, kLongestStep);
  const Dim& extent = x.extent(axis);
  const Dim high = step > 0 ? extent : extent - 1;
  const Dim first = resolveIndex(start, extent, 0, high);
  const Dim last = resolveIndex(end, extent, step > 0 ? 0 : -1, high);
  const Dim length = ceilDiv(step > 0 ? last - first : first - last, std::abs(step));
  return slice(x, axis, first, length == extent ? length : max(length, 0), step);
}

Value lowerSlice(const Node& node) {
  Value x = node.input(0);
  const auto bounds = [&](const char* name, size_t index) {
    if (node.version() >= 10) return node.extents(index);
    const std::vector<int64_t> values = node.integers(name);
    return Shape(values.begin(), values.end());
  };
  const Shape starts = bounds("starts", 1);
  const Shape ends = bounds("ends", 2);
  const Axes axes = normalisedAxes(
      node.integersFrom("axes", 3).value_or(identityPermutation(std::ssize(starts))), x.rank());
  const Extents steps = node.integersFrom("steps", 4).value_or(Extents(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("starts, ends, axes and steps must be equally long");
  }
  for (size_t i = 0; i < axes.size(); ++i) x = sliceAxis(x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Value lowerGather(const Node& node) {
  const Value data = node.input(0);
  const Value indices = node.input(1);
  const int64_t axis = normalisedAxis(node.integer("axis", 0), data.rank());
  // One known index needs no copy.
  const auto* known = indices.definedBy<ops::Constant>();
  if (known == nullptr || indices.rank() > 0 || !isSigned(indices.element()))
    return gather(data, {indices}, axis);
  const Dim index = known->value.at(0).integer();
  const Dim& extent = data.extent(axis);
  node.graph().require({max(index + 1, -index), Requirement::Relation::AtMost, extent,
                        fmt::format("index {} is out of range", index.toString())});
  return squeeze(slice(data, axis, provablyAtMost(0, index) ? index : index + extent, 1), axis);
}

// 0, 1, 2... along `axis` of a tensor shaped like `shape`.
Value positionsAlong(Graph& graph, const Shape& shape, int64_t axis) {
  return alongAxis(iota(graph, shape[axis]), axis, std::ssize(shape));
}

Value lowerGatherElements(const Node& node) {
  const Value data = node.input(0);
  const Value indices = inputOfRank(node, 1, data.rank());
  const int64_t axis = normalisedAxis(node.integer("axis", 0), data.rank());
  std::vector<Value> coordinates;
  for (int64_t i = 0; i < data.rank(); ++i) {
    coordinates.push_back(i == axis ? indices : positionsAlong(node.graph(), indices.shape(), i));
  }
  return gather(data, coordinates, 0);
}

Value lowerGatherND(const Node& node) {
  const Value indices = node.input(1);
  const int64_t batchRank = node.integer("batch_dims", 0);
  if (batchRank < 0 || batchRank >= indices.rank())
    fail("batch_dims is {}, but the indices are {}", batchRank, indices.type().toString());
  const std::optional<int64_t> depth = indices.extent(-1).constant();
  if (!depth) throw InputsNeeded("the last axis of the indices must be static", {});
  if (*depth < 1 || *depth > node.input(0).rank())
    fail("indices {} don't suit {}", indices.type().toString(), node.input(0).type().toString());
  const int64_t last = indices.rank() - 1;
  const Shape outer(indices.shape().begin(), indices.shape().end() - 1);
  std::vector<Value> coordinates;
  for (int64_t axis = 0; axis < batchRank; ++axis)
    coordinates.push_back(positionsAlong(node.graph(), outer, axis));
  for (int64_t i = 0; i < *depth; ++i)
    coordinates.push_back(squeeze(slice(indices, last, i, 1), last));
  return gather(node.input(0), coordinates, 0);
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

Value padByIndexing(Value x, int64_t axis, const Dim& before, const Dim& after,
                    const std::string& mode) {
  Graph& graph = x.graph();
  const Dim& extent = x.extent(axis);
  const auto value = [&](const Dim& dim) { return dimValue(graph, dim); };
  Value index = iota(graph, before + extent + after) - value(before);
  if (mode == "edge") {
    index = minimum(maximum(index, value(0)), value(extent - 1));
  } else if (mode == "wrap") {
    index = apply(Function::Mod, {index, value(extent)});
  } else if (mode == "reflect") {
    const Value period = value(2 * extent - 2);
    index = apply(Function::Mod, {index, period});
    index = minimum(index, period - index);
  } else {
    fail("the mode {} is unknown", quote(mode));
  }
  return gather(x, {index}, axis);
}

Value lowerPad(const Node& node) {
  Value x = node.input(0);
  const std::string mode = node.text("mode", "constant");
  const Extents listed =
      node.version() >= 11 ? Extents() : node.integers(node.version() < 2 ? "paddings" : "pads");
  const Shape pads = node.version() >= 11 ? node.extents(1) : Shape(listed.begin(), listed.end());
  const Value filler =
      node.has(2) ? reshape(node.input(2), {}) : scalarLike(x, node.number("value", 0));
  const Axes axes = normalisedAxes(
      node.integersFrom("axes", 3).value_or(identityPermutation(x.rank())), x.rank());
  if (pads.size() != 2 * axes.size())
    fail("{} axes need {} pads, not {}", axes.size(), 2 * axes.size(), pads.size());

  for (size_t i = 0; i < axes.size(); ++i) {
    // A negative pad crops.
    const Dim cutBefore = max(-pads[i], 0);
    const Dim cutAfter = max(-pads[i + axes.size()], 0);
    const Dim before = max(pads[i], 0);
    const Dim after = max(pads[i + axes.size()], 0);
    x = slice(x, axes[i], cutBefore, x.extent(axes[i]) - cutBefore - cutAfter);
    if (before == 0 && after == 0) continue;
    x = mode == "constant" ? padWithConstant(x, axes[i], before, after, filler)
                           : padByIndexing(x, axes[i], before, after, mode);
  }
  return x;
}

Value lowerTrilu(const Node& node) {
  const Value x = node.input(0);
  if (x.rank() < 2) fail("a matrix is expected, not {}", x.type().toString());
  const Value offsets =
      iota(node.graph(), x.extent(-1)) - unsqueeze(iota(node.graph(), x.extent(-2)), 1);
  const Value k = node.has(1) ? reshape(node.input(1), {}) : scalarLike(offsets, 0);
  const Value isKept = node.flag("upper", true) ? apply(Function::LessOrEqual, {k, offsets})
                                                : apply(Function::LessOrEqual, {offsets, k});
  return select(isKept, x, scalarLike(x, 0));
}

}  // namespace

std::vector<Converter> indexingConverters() {
  return {
      {"Slice", 1, lowerSlice},
      {"Gather", 1, lowerGather},
      {"GatherElements", 11, lowerGatherElements},
      {"GatherND", 11, lowerGatherND},
      {"Pad", 1, lowerPad},
      {"Trilu", 14, lowerTrilu},
  };
}

}  // namespace mir::onnx
