#include "shape_inference/item_shapes.h"

#include "mir/onnx/importer.h"
#include "shape_inference/dynamic_extents.h"
#include "translation/scope.h"

namespace mir::onnx {

ItemShapes ItemShapes::joined(const ItemShapes& other) const {
  if (isEmpty) return other;
  if (other.isEmpty) return *this;
  if (!hasOneRank || !other.hasOneRank || extents.size() != other.extents.size())
    return ofUnknownRank();
  ItemShapes both = *this;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] != other.extents[axis]) both.extents[axis].reset();
  }
  return both;
}

ItemShapes itemShapesOf(const Node& node, Value value) {
  return stateOf(node).scope.model().itemShapesOf(value);
}

Value withItemShapes(const Node& node, Value value, ItemShapes shapes) {
  stateOf(node).scope.model().setItemShapes(value, std::move(shapes));
  return value;
}

Shape shapeFrom(const Node& node, const ItemShapes& shapes, Shape& defines) {
  if (!shapes.hasOneRank) throw InputsNeeded("the rank depends on the run", {});
  Shape shape;
  for (const std::optional<Dim>& extent : shapes.extents) {
    if (extent) {
      shape.push_back(*extent);
    } else {
      const Dim symbol = freshExtent(node);
      defines.push_back(symbol);
      shape.push_back(symbol);
    }
  }
  return shape;
}

}  // namespace mir::onnx
