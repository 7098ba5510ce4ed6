#pragma once

#include <optional>

#include "mir/onnx/node.h"

/// What the importer can tell about a value before any run, and what it does where it can't.
namespace mir::onnx {

/// The names of the graph's inputs that `value` is computed from.
std::vector<std::string> inputsBehind(Value value);

/// The elements, if they depend on no input and no symbol, and are cheap to compute.
std::optional<Tensor> tryEvaluate(Value value);
/// The same, but tries harder, and throws: InputsNeeded if it is the inputs that are lacking.
Tensor evaluateNow(Value value);
/// A Constant in place of `value`, if it can be one.
Value materialised(Value value);
/// Throws InputsNeeded unless the extent is a number.
int64_t staticExtent(const Dim& extent, std::string_view what);

/// Each element of a small integer tensor in terms of the symbols, or nothing where it depends on
/// data.
std::vector<std::optional<Dim>> knownElements(Value value);
/// One of the elements of `value`, as an i64 scalar.
Value elementOf(Value value, int64_t index);

/// A symbol that nothing has defined yet.
Dim freshExtent(const Node& node);
/// Adds a dynamic op, unless its results can be computed now or the node's graph has them already.
Results addDynamic(const Node& node, Op op, std::vector<Value> operands);
/// A symbol for the only element of `value`, which must not be negative.
Dim measure(const Node& node, Value value);

/// What is known about the shapes of a container's tensors.
struct ItemShapes {
  bool isEmpty = true;
  bool hasOneRank = true;
  std::vector<std::optional<Dim>> extents;

  static ItemShapes of(const Shape& shape) { return {false, true, {shape.begin(), shape.end()}}; }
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
