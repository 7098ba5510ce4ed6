// Operators that rearrange a tensor without looking at its elements.

#include <algorithm>

#include "converters/common/builders.h"
#include "converters/common/extent_limits.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/dims/logic.h"
#include "mir/ir/axes.h"
#include "mir/onnx/importer.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/dynamic_extents.h"
#include "shape_inference/guards.h"

namespace mir::onnx {
namespace {

using Relation = Requirement::Relation;

// The target of a Reshape. A size that comes from data may be 0 or -1 too, so the graph resolves
// it.
Shape readTarget(const Node& node) {
  if (node.version() < 5) return asDims(node.integers("shape"));
  const Value x = node.input(0);
  const std::vector<std::optional<Dim>> known = knownElements(node.input(1));
  const auto sizeAt = [&](int64_t axis) {
    const Value given = elementOf(node.input(1), axis);
    if (node.flag("allowzero") || axis >= x.rank()) return given;
    return select(equal(given, scalarLike(given, 0)), extentLike(given, x.extent(axis)), given);
  };
  Shape shape;
  for (const std::optional<Dim>& extent : known) {
    if (extent) {
      shape.push_back(*extent);
      continue;
    }
    const Value size = sizeAt(std::ssize(shape));
    // With one -1 among them, the product of the sizes is minus that of the others.
    Value others = scalarLike(size, -1);
    for (int64_t axis = 0; axis < std::ssize(known); ++axis) others = others * sizeAt(axis);
    const Value inferred = extentLike(size, product(x.shape())) / others;
    shape.push_back(measure(node, select(equal(size, scalarLike(size, -1)), inferred, size)));
  }
  return shape;
}

// A computed size that turns out to be 0 means "copy the input's size" to ONNX, where the exporter
// meant 0, which we keep. ONNX's reading then fails, unless the target has another 0 or a -1.
Value lowerReshape(const Node& node) {
  const Value x = node.input(0);
  Shape shape = readTarget(node);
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
    std::erase_if(shape, [&](const Dim& extent) {
      if (provablyDifferent(extent, 1)) return false;
      const std::string obstacle =
          fmt::format("without axes, the rank depends on whether {} is 1", extent.toString());
      return knownOrAssumed(node, isEqual(extent, 1), obstacle) != 0;
    });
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
  const Value y = broadcastTo(x, broadcastShapes(x.shape(), wanted));
  const Shape& shape = y.shape();
  for (size_t i = 1; i <= wanted.size(); ++i) {
    node.graph().require(
        {wanted[wanted.size() - i], Relation::BroadcastsTo, shape[shape.size() - i],
         fmt::format("{} must expand to {}", toString(x.shape()), toString(wanted))});
  }
  return y;
}

Value lowerTile(const Node& node) {
  Value x = node.input(0);
  Shape repeats = node.version() >= 6 ? node.extents(1) : Shape(x.rank(), 1);
  if (node.version() < 6) {
    const int64_t axis = normalisedAxis(constantInteger(node, 2), x.rank());
    repeats[axis] = measure(node, node.input(1));
  }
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
    start = withinLimits(node, start + size);
  }
  node.graph().require(
      {start, Relation::Equal, x.extent(axis), "the parts must add up to the whole axis"});
  return parts;
}

int64_t blockSize(const Node& node) {
  const int64_t size = node.integer("blocksize");
  if (size < 1) fail("blocksize is {}, but must be positive", size);
  return size;
}

bool hasDepthOutermost(const Node& node) { return choiceOf(node, "mode", {"DCR", "CRD"}) == "CRD"; }

Value lowerDepthToSpace(const Node& node) {
  const Value x = inputOfRank(node, 0, 4);
  const Shape& in = x.shape();
  const Dim b = blockSize(node);
  const Dim depth = floorDiv(in[1], b * b);
  const Value blocks =
      hasDepthOutermost(node)
          ? transpose(reshape(x, {in[0], depth, b, b, in[2], in[3]}), {0, 1, 4, 2, 5, 3})
          : transpose(reshape(x, {in[0], b, b, depth, in[2], in[3]}), {0, 3, 4, 1, 5, 2});
  return reshape(blocks, {in[0], depth, in[2] * b, in[3] * b});
}

Value lowerSpaceToDepth(const Node& node) {
  const Value x = inputOfRank(node, 0, 4);
  const Shape& in = x.shape();
  const Dim b = blockSize(node);
  const Value blocks = reshape(x, {in[0], in[1], floorDiv(in[2], b), b, floorDiv(in[3], b), b});
  const Axes perm = hasDepthOutermost(node) ? Axes{0, 1, 3, 5, 2, 4} : Axes{0, 3, 5, 1, 2, 4};
  return reshape(transpose(blocks, perm),
                 {in[0], in[1] * b * b, blocks.extent(2), blocks.extent(4)});
}

}  // namespace

std::vector<Converter> shapeConverters() {
  return {
      {"Reshape", 1, lowerReshape},
      {"Flatten", 1, lowerFlatten},
      {"Squeeze", 1, lowerSqueeze},
      {"Unsqueeze", 1, lowerUnsqueeze},
      {"Transpose", 1, lowerTranspose},
      {"Expand", 8, lowerExpand},
      {"Tile", 1, lowerTile},
      {"Split", 1, lowerSplit},
      {"DepthToSpace", 1, lowerDepthToSpace},
      {"SpaceToDepth", 1, lowerSpaceToDepth},
  };
}

}  // namespace mir::onnx
