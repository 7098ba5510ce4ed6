// Operators that choose elements by position.

#include <algorithm>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/ir/axes.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/dynamic_extents.h"

namespace mir::onnx {
namespace {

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

Value lowerGatherElements(const Node& node) {
  const Value data = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", 0), data.rank());
  return gather(data, coordinatesAlong(inputOfRank(node, 1, data.rank()), axis), 0);
}

Value lowerGatherND(const Node& node) {
  const Value indices = node.input(1);
  const int64_t batchRank = node.integer("batch_dims", 0);
  if (batchRank < 0 || batchRank >= indices.rank())
    fail("batch_dims is {}, but the indices are {}", batchRank, indices.type().toString());
  std::vector<Value> coordinates = coordinatesFromTuples(indices);
  if (coordinates.empty() || std::ssize(coordinates) > node.input(0).rank())
    fail("indices {} don't suit {}", indices.type().toString(), node.input(0).type().toString());
  const Shape outer = coordinates[0].shape();
  for (int64_t axis = 0; axis < batchRank; ++axis)
    coordinates.insert(coordinates.begin() + axis, positionsAlong(node.graph(), outer, axis));
  return gather(node.input(0), coordinates, 0);
}

// How much each pad adds and, where it is negative, how much it crops.
struct Pads {
  Shape added;
  Shape cropped;
};

Pads readPads(const Node& node) {
  std::vector<std::optional<Dim>> pads;
  if (node.version() >= 11) {
    pads = knownElements(node.input(1));
  } else {
    for (const int64_t pad : node.integers(node.version() < 2 ? "paddings" : "pads"))
      pads.emplace_back(pad);
  }
  Pads parts;
  for (int64_t i = 0; i < std::ssize(pads); ++i) {
    const auto positivePart = [&](int64_t sign) {
      if (pads[i]) return max(*pads[i] * sign, 0);
      const Value pad = elementOf(node.input(1), i) * static_cast<double>(sign);
      return measure(node, apply(Function::Relu, {pad}));
    };
    parts.added.push_back(positivePart(1));
    parts.cropped.push_back(positivePart(-1));
  }
  return parts;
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
  const auto [pads, cuts] = readPads(node);
  const Value filler =
      node.has(2) ? reshape(node.input(2), {}) : scalarLike(x, node.number("value", 0));
  const Axes axes = normalisedAxes(
      node.integersFrom("axes", 3).value_or(identityPermutation(x.rank())), x.rank());
  if (pads.size() != 2 * axes.size())
    fail("{} axes need {} pads, not {}", axes.size(), 2 * axes.size(), pads.size());

  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    const Dim& padBefore = pads[i];
    const Dim& padAfter = pads[i + axes.size()];
    const Dim& cutBefore = cuts[i];
    const Dim& cutAfter = cuts[i + axes.size()];
    // A crop that is longer than the axis goes on into the other side's padding.
    const bool mayOverrun = mode == "constant" && (padBefore != 0 || padAfter != 0);
    const Dim overBefore = mayOverrun ? max(cutBefore - x.extent(axis), 0) : 0;
    const Dim overAfter = mayOverrun ? max(cutAfter - x.extent(axis), 0) : 0;
    const Dim before = padBefore - overAfter;
    const Dim after = padAfter - overBefore;
    x = slice(x, axis, cutBefore, x.extent(axis) - cutBefore - cutAfter + overBefore + overAfter);
    if (before == 0 && after == 0) continue;
    x = mode == "constant" ? padWithConstant(x, axis, before, after, filler)
                           : padByIndexing(x, axis, before, after, mode);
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

Value lowerCenterCropPad(const Node& node) {
  Value x = node.input(0);
  const Shape wanted = node.extents(1);
  const Axes axes = normalisedAxes(node.integers("axes", identityPermutation(x.rank())), x.rank());
  if (wanted.size() != axes.size())
    fail("{} axes need as many sizes, not {}", axes.size(), wanted.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim kept = min(x.extent(axes[i]), wanted[i]);
    const Dim before = floorDiv(wanted[i] - kept, 2);
    x = slice(x, axes[i], floorDiv(x.extent(axes[i]) - kept, 2), kept);
    x = padWithConstant(x, axes[i], before, wanted[i] - kept - before, scalarLike(x, 0));
  }
  return x;
}

Value lowerReverseSequence(const Node& node) {
  const Value x = node.input(0);
  const int64_t time = node.integer("time_axis", 0);
  if (x.rank() < 2 || (time != 0 && time != 1) || node.integer("batch_axis", 1) != 1 - time)
    fail("time_axis and batch_axis must be the first two axes of {}", x.type().toString());
  const Shape plane = {x.extent(0), x.extent(1)};
  const Value steps = positionsAlong(node.graph(), plane, time);
  const Value lengths = alongAxis(reshape(node.input(1), {plane[1 - time]}), 1 - time, 2);
  const Value source = select(less(steps, lengths), lengths - steps - 1, steps);
  return gather(x, coordinatesAlong(broadcastTo(source, plane), time), 0);
}

}  // namespace

std::vector<Converter> indexingConverters() {
  return {
      {"Gather", 1, lowerGather},
      {"GatherElements", 11, lowerGatherElements},
      {"GatherND", 11, lowerGatherND},
      {"Pad", 1, lowerPad},
      {"Trilu", 14, lowerTrilu},
      {"CenterCropPad", 18, lowerCenterCropPad},
      {"ReverseSequence", 10, lowerReverseSequence},
  };
}

}  // namespace mir::onnx
