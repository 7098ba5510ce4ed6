// Operators that rearrange a tensor without looking at its elements.

#include <algorithm>

#include "converters/converters.h"
#include "mir/onnx/importer.h"

namespace mir::onnx {
namespace {

using Relation = Requirement::Relation;

Shape asDims(const std::vector<int64_t>& values) { return {values.begin(), values.end()}; }

// A computed size that turns out to be 0 means "copy the input's size" to ONNX, where the exporter
// meant 0, which we keep. ONNX's reading then fails, unless the target has another 0 or a -1.
Value lowerReshape(const Node& node) {
  const Value x = node.input(0);
  Shape shape = node.version() < 5 ? asDims(node.integers("shape")) : node.extents(1);
  std::optional<size_t> inferred;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !node.flag("allowzero")) {
      if (std::cmp_greater_equal(axis, x.rank()))
        fail("size {} is 0, but {} has no such axis to copy", axis, x.type().toString());
      shape[axis] = x.shape()[axis];
    } else if (shape[axis] == -1) {
      if (inferred) fail("the shape has more than one -1");
      inferred = axis;
      shape[axis] = 1;
    }
  }
  if (inferred) {
    const Dim total = product(x.shape());
    const Dim others = product(shape);
    if (others == 0) fail("the -1 can't be inferred beside a size of 0");
    shape[*inferred] = exactQuotient(total, others).value_or(floorDiv(total, others));
  }
  return reshape(x, shape);
}

Value lowerFlatten(const Node& node) {
  const Value x = node.input(0);
  const int64_t given = node.integer("axis", 1);
  const int64_t axis = given == x.rank() ? given : normalisedAxis(given, x.rank());
  const std::span<const Dim> shape = x.shape();
  return reshape(x, {product(shape.first(axis)), product(shape.subspan(axis))});
}

Axes sortedAxes(Axes axes, int64_t rank) {
  axes = normalisedAxes(std::move(axes), rank);
  std::sort(axes.begin(), axes.end());
  if (std::adjacent_find(axes.begin(), axes.end()) != axes.end())
    fail("the axes {} repeat", listOf(axes));
  return axes;
}

Value lowerSqueeze(const Node& node) {
  const Value x = node.input(0);
  Shape shape = x.shape();
  const std::optional<Axes> given = node.integersFrom("axes", 1);
  if (!given || given->empty()) {
    for (const Dim& extent : shape) {
      if (extent != 1 && !provablyDifferent(extent, 1)) {
        throw InputsNeeded(
            fmt::format("without axes, the rank depends on whether {} is 1", extent.toString()),
            {});
      }
    }
    std::erase(shape, 1);
    return reshape(x, shape);
  }
  const Axes axes = sortedAxes(*given, x.rank());
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    node.graph().require(
        {shape[*axis], Relation::Equal, 1, fmt::format("axis {} must have size 1", *axis)});
    shape.erase(shape.begin() + *axis);
  }
  return reshape(x, shape);
}

Value lowerUnsqueeze(const Node& node) {
  const Value x = node.input(0);
  const std::optional<Axes> axes = node.integersFrom("axes", 1);
  if (!axes) fail("the axes are missing");
  Shape shape = x.shape();
  for (const int64_t axis : sortedAxes(*axes, x.rank() + std::ssize(*axes)))
    shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Value lowerTranspose(const Node& node) {
  const Value x = node.input(0);
  Axes reversed = identityPermutation(x.rank());
  std::reverse(reversed.begin(), reversed.end());
  return node.graph().add(ops::Transpose{node.integers("perm", reversed)}, {x});
}

Value lowerExpand(const Node& node) {
  const Value x = node.input(0);
  const Shape wanted = node.extents(1);
  const Shape shape = broadcastShapes(x.shape(), wanted);
  for (size_t i = 1; i <= wanted.size(); ++i) {
    node.graph().require(
        {wanted[wanted.size() - i], Relation::BroadcastsTo, shape[shape.size() - i],
         fmt::format("{} must expand to {}", toString(x.shape()), toString(wanted))});
  }
  return broadcastTo(x, shape);
}

Value lowerTile(const Node& node) {
  Value x = node.input(0);
  const Shape repeats = node.extents(1);
  if (std::ssize(repeats) != x.rank())
    fail("{} needs {} repeats, not {}", x.type().toString(), x.rank(), repeats.size());
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape spread = x.shape();
    Shape tiled = x.shape();
    spread.insert(spread.begin() + axis, repeats[axis]);
    tiled[axis] = tiled[axis] * repeats[axis];
    x = reshape(broadcastTo(unsqueeze(x, axis), spread), tiled);
  }
  return x;
}

Value lowerConcat(const Node& node) {
  const std::optional<int64_t> fallback =
      node.version() < 4 ? std::optional<int64_t>(1) : std::nullopt;
  return concat(node.inputs(),
                normalisedAxis(node.integer("axis", fallback), node.input(0).rank()));
}

Shape splitSizes(const Node& node, const Dim& extent) {
  if (node.has(1)) return node.extents(1);
  if (node.hasAttribute("split")) return asDims(node.integers("split"));
  const auto parts = static_cast<int64_t>(node.outputCount());
  if (parts == 0 || node.integer("num_outputs", parts) != parts)
    fail("num_outputs is not the number of outputs");
  // From opset 18 the last part may be smaller; before it, the sum below finds an uneven split.
  Shape sizes(parts, ceilDiv(extent, parts));
  if (node.version() >= 18) sizes.back() = extent - sizes[0] * (parts - 1);
  return sizes;
}

Results lowerSplit(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", 0), x.rank());
  const Shape sizes = splitSizes(node, x.extent(axis));
  if (sizes.size() != node.outputCount())
    fail("there are {} sizes for {} outputs", sizes.size(), node.outputCount());
  Results parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(slice(x, axis, start, size));
    start = start + size;
  }
  node.graph().require(
      {start, Relation::Equal, x.extent(axis), "the parts must add up to the whole axis"});
  return parts;
}

}  // namespace

Value flattenFrom(Value x, int64_t axis) {
  Shape shape(x.shape().begin(), x.shape().begin() + axis);
  shape.push_back(product(std::span(x.shape()).subspan(axis)));
  return reshape(x, shape);
}

std::vector<Converter> shapeConverters() {
  return {
      {"Reshape", 1, lowerReshape},     {"Flatten", 1, lowerFlatten},
      {"Squeeze", 1, lowerSqueeze},     {"Unsqueeze", 1, lowerUnsqueeze},
      {"Transpose", 1, lowerTranspose}, {"Expand", 8, lowerExpand},
      {"Tile", 6, lowerTile},           {"Concat", 1, lowerConcat},
      {"Split", 1, lowerSplit},
  };
}

}  // namespace mir::onnx
