#pragma once

#include <optional>
#include <vector>

#include "mir/onnx/node.h"

/// The IR's sequences and optionals have no shape, so the importer tracks that of their items.
namespace mir::onnx {

/// What is known about the shapes of a container's tensors.
struct ItemShapes {
  bool isEmpty = true;
  bool hasOneRank = true;
  std::vector<std::optional<Dim>> extents;

  static ItemShapes of(const Shape& shape) {
    return {.isEmpty = false, .extents = {shape.begin(), shape.end()}};
  }
  static ItemShapes ofUnknownRank() { return {.isEmpty = false, .hasOneRank = false}; }
  /// What holds for the items of both.
  ItemShapes joined(const ItemShapes& other) const;
  bool operator==(const ItemShapes&) const = default;
};

/// For a tensor, its own shape.
ItemShapes itemShapesOf(const Node& node, Value value);
/// Every container must have them set. Returns `value`.
Value withItemShapes(const Node& node, Value value, ItemShapes shapes);
/// The known extents and, for the rest, fresh symbols, which are appended to `defines`.
Shape shapeFrom(const Node& node, const ItemShapes& shapes, Shape& defines);

}  // namespace mir::onnx
