// Operators that write elements by position.

#include "converters/converters.h"

namespace mir::onnx {
namespace {

ops::Scatter readReduction(const Node& node) {
  using ops::Reduction;
  constexpr std::array kKinds = {Reduction::Sum, Reduction::Sum, Reduction::Product, Reduction::Max,
                                 Reduction::Min};
  const size_t choice = choiceOf(node, "reduction", {"none", "add", "mul", "max", "min"});
  return {0, choice > 0, kKinds[choice]};
}

Value lowerScatterElements(const Node& node) {
  const Value data = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", 0), data.rank());
  return scatter(readReduction(node), data, node.input(2),
                 coordinatesAlong(inputOfRank(node, 1, data.rank()), axis));
}

Value lowerScatterND(const Node& node) {
  const Value indices = node.input(1);
  const std::vector<Value> coordinates = coordinatesFromTuples(indices);
  if (!coordinates.empty())
    return scatter(readReduction(node), node.input(0), node.input(2), coordinates);
  // An empty tuple addresses the whole tensor.
  const Value zeros = filled(node.graph(), ElementType::I64,
                             {indices.shape().begin(), indices.shape().end() - 1}, 0);
  return squeeze(scatter(readReduction(node), unsqueeze(node.input(0), 0), node.input(2), {zeros}),
                 0);
}

Value lowerTensorScatter(const Node& node) {
  const Value cache = node.input(0);
  const Value update = inputOfRank(node, 1, cache.rank());
  const int64_t axis = normalisedAxis(node.integer("axis", -2), cache.rank());
  const Shape leading(update.shape().begin(), update.shape().begin() + axis + 1);
  Value positions = positionsAlong(node.graph(), leading, axis);
  if (node.has(2)) positions = positions + alongAxis(node.input(2), 0, axis + 1);
  if (choiceOf(node, "mode", {"linear", "circular"}) == 1)
    positions = apply(Function::Mod, {positions, extentLike(positions, cache.extent(axis))});
  return scatter({}, cache, update, coordinatesAlong(broadcastTo(positions, leading), axis));
}

}  // namespace

Value scatter(const ops::Scatter& op, Value data, Value updates,
              const std::vector<Value>& indices) {
  std::vector<Value> operands = {data, updates};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return data.graph().add(op, std::move(operands));
}

std::vector<Converter> scatterConverters() {
  return {
      {"Scatter", 9, lowerScatterElements},
      {"ScatterElements", 11, lowerScatterElements},
      {"ScatterND", 11, lowerScatterND},
      {"TensorScatter", 24, lowerTensorScatter},
  };
}

}  // namespace mir::onnx
