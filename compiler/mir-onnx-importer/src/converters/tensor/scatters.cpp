// Operators that write elements by position.

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"

namespace mir::onnx {
namespace {

// The mean counts the element that was there too.
Value scatterMean(Value data, Value updates, const std::vector<Value>& indices) {
  if (!isFloat(data.element())) fail("the mean of {} is not supported", nameOf(data.element()));
  const auto summed = [&](Value start, Value more) {
    return scatter({.reduces = true}, cast(start, ElementType::F64), cast(more, ElementType::F64),
                   indices);
  };
  const auto ones = [](Value like) {
    return filled(like.graph(), ElementType::F64, like.shape(), 1);
  };
  return cast(summed(data, updates) / summed(ones(data), ones(updates)), data.element());
}

Value scatterReduced(const Node& node, Value data, const std::vector<Value>& indices) {
  using enum ops::Reduction;
  const auto kind = choiceOf<std::optional<ops::Reduction>>(node, "reduction",
                                                            {{"none", std::nullopt},
                                                             {"add", Sum},
                                                             {"mul", Product},
                                                             {"max", Max},
                                                             {"min", Min},
                                                             {"mean", Mean}});
  const Value updates = node.input(2);
  if (!kind) return scatter({}, data, updates, indices);
  if (*kind == Mean) return scatterMean(data, updates, indices);
  return scatter({.reduces = true, .kind = *kind}, data, updates, indices);
}

Value lowerScatterElements(const Node& node) {
  const Value data = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", 0), data.rank());
  return scatterReduced(node, data, coordinatesAlong(inputOfRank(node, 1, data.rank()), axis));
}

Value lowerScatterND(const Node& node) {
  const Value indices = node.input(1);
  const std::vector<Value> coordinates = coordinatesFromTuples(indices);
  if (!coordinates.empty()) return scatterReduced(node, node.input(0), coordinates);
  // An empty tuple addresses the whole tensor.
  const Value zeros = filled(node.graph(), ElementType::I64,
                             {indices.shape().begin(), indices.shape().end() - 1}, 0);
  return squeeze(scatterReduced(node, unsqueeze(node.input(0), 0), {zeros}), 0);
}

Value lowerTensorScatter(const Node& node) {
  const Value cache = node.input(0);
  const Value update = inputOfRank(node, 1, cache.rank());
  const int64_t axis = normalisedAxis(node.integer("axis", -2), cache.rank());
  const Shape leading(update.shape().begin(), update.shape().begin() + axis + 1);
  Value positions = positionsAlong(node.graph(), leading, axis);
  if (node.has(2)) positions = positions + alongAxis(node.input(2), 0, axis + 1);
  if (choiceOf(node, "mode", {"linear", "circular"}) == "circular")
    positions = apply(Function::Mod, {positions, extentLike(positions, cache.extent(axis))});
  return scatter({}, cache, update, coordinatesAlong(broadcastTo(positions, leading), axis));
}

}  // namespace

std::vector<Converter> scatterConverters() {
  return {
      {"Scatter", 9, lowerScatterElements},
      {"ScatterElements", 11, lowerScatterElements},
      {"ScatterND", 11, lowerScatterND},
      {"TensorScatter", 24, lowerTensorScatter},
  };
}

}  // namespace mir::onnx
