// Operators that choose elements by their values.

#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "shape_inference/dynamic_extents.h"

namespace mir::onnx {
namespace {

using enum ElementType;

Value flattened(Value x) { return flattenFrom(x, 0); }

Value nonZeroPositions(const Node& node, Value x) {
  return addDynamic(node, ops::NonZero{{freshExtent(node)}}, {flattened(cast(x, Bool))})[0];
}

// The order that sorts a vector.
Value argSort(Value x) {
  return x.graph().add(ops::TopK{.count = x.extent(0), .largest = false}, {x});
}

Results lowerTopK(const Node& node) {
  const Value x = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", -1), x.rank());
  const Shape count = node.version() < 10 ? Shape{node.integer("k")} : node.extents(1);
  if (count.size() != 1) fail("K must be one number, not {}", toString(count));
  const int64_t last = x.rank() - 1;
  const ops::TopK op = {count[0], node.flag("largest", true)};
  const Value indices = moveAxis(node.graph().add(op, {moveAxis(x, axis, last)}), last, axis);
  return {gather(x, coordinatesAlong(indices, axis), 0), indices};
}

Value lowerNonZero(const Node& node) {
  const Value x = node.input(0);
  const Value flat = nonZeroPositions(node, x);
  if (x.rank() == 0) return broadcastTo(flat, {0, flat.extent(0)});
  Shape strides;
  for (int64_t axis = 0; axis < x.rank(); ++axis)
    strides.push_back(product(std::span(x.shape()).subspan(axis + 1)));
  const Value steps = flat / dims(node.graph(), strides, {x.rank(), 1});
  return apply(Function::Mod, {steps, dims(node.graph(), x.shape(), {x.rank(), 1})});
}

Value lowerCompress(const Node& node) {
  const Value x = node.hasAttribute("axis") ? node.input(0) : flattened(node.input(0));
  return gather(x, {nonZeroPositions(node, inputOfRank(node, 1, 1))},
                normalisedAxis(node.integer("axis", 0), x.rank()));
}

Results lowerUnique(const Node& node) {
  const Value x = node.hasAttribute("axis") ? node.input(0) : flattened(node.input(0));
  const int64_t axis = normalisedAxis(node.integer("axis", 0), x.rank());
  const Results found =
      addDynamic(node, ops::Unique{{freshExtent(node)}}, {flattenFrom(moveAxis(x, axis, 0), 1)});
  Value firsts = found[0];
  Value which = found[1];
  if (!node.flag("sorted", true)) {
    const Value order = argSort(firsts);
    firsts = gather(firsts, {order}, 0);
    which = gather(argSort(order), {which}, 0);
  }
  const Value counts = scatter({.reduces = true}, filled(node.graph(), I64, firsts.shape(), 0),
                               filled(node.graph(), I64, which.shape(), 1), {which});
  return {gather(x, {firsts}, axis), firsts, which, counts};
}

Value lowerNonMaxSuppression(const Node& node) {
  enum Input : uint8_t { kBoxes, kScores, kMostPerClass, kOverlapLimit, kScoreLimit };
  Value boxes = inputOfRank(node, kBoxes, 3);
  if (node.flag("center_point_box")) {
    const Value centres = slice(boxes, 2, 0, 2);
    const Value halves = slice(boxes, 2, 2, 2) / 2;
    boxes = concat({centres - halves, centres + halves}, 2);
  }
  const auto limit = [&](size_t index, ElementType type, double fallback) {
    return node.has(index) ? reshape(node.input(index), {}) : scalar(node.graph(), type, fallback);
  };
  const std::vector<Value> operands = {boxes, node.input(kScores), limit(kMostPerClass, I64, 0),
                                       limit(kOverlapLimit, F32, 0),
                                       limit(kScoreLimit, F32, -HUGE_VAL)};
  return addDynamic(node, ops::NonMaxSuppression{{freshExtent(node)}}, operands)[0];
}

}  // namespace

std::vector<Converter> selectionConverters() {
  return {
      {"TopK", 1, lowerTopK},
      {"NonZero", 9, lowerNonZero},
      {"Compress", 9, lowerCompress},
      {"Unique", 11, lowerUnique},
      {"NonMaxSuppression", 10, lowerNonMaxSuppression},
  };
}

}  // namespace mir::onnx
