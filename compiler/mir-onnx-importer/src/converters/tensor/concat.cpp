// Concat. As in onnxruntime, a part that adds nothing to the axis may have any other extents.

#include <algorithm>

#include "converters/common/extent_limits.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/builder.h"
#include "mir/dims/logic.h"

namespace mir::onnx {
namespace {

bool isInput(Value value) { return value.definedBy<ops::Input>() != nullptr; }

bool isSharedWithAnotherInput(Value input, const Dim& extent) {
  const std::vector<NamedValue>& inputs = input.graph().inputs();
  return std::any_of(inputs.begin(), inputs.end(), [&](const NamedValue& other) {
    const Shape& shape = other.value.shape();
    return other.value != input && std::count(shape.begin(), shape.end(), extent) > 0;
  });
}

// Whether this appends a computed part to an input that a Decoder could own. Such an input must
// stay the Concat's operand, and so keeps its shape.
bool appendsToCache(const std::vector<Value>& parts, int64_t axis) {
  const Value past = parts[0];
  if (!isInput(past) || past.extent(axis).isConstant()) return false;
  if (std::all_of(parts.begin(), parts.end(), isInput)) return false;
  for (int64_t other = 0; other < past.rank(); ++other) {
    const Dim& extent = past.extent(other);
    if (other != axis && !extent.isConstant() && !isSharedWithAnotherInput(past, extent))
      return false;
  }
  return true;
}

// `own` if the part adds something to the axis, and `otherwise` if it doesn't.
Dim ifFilled(Value part, int64_t axis, const Dim& own, const Dim& otherwise) {
  if (own == otherwise) return own;
  const Dim isFilled = isLess(0, part.extent(axis));
  return max(isFilled * own, (1 - isFilled) * otherwise);
}

// The shape of a part that adds something to the axis, or else of the first.
Shape commonShape(const Node& node, const std::vector<Value>& parts, int64_t axis) {
  for (const Value part : parts) {
    if (provablyAtMost(1, part.extent(axis))) return part.shape();
  }
  Shape shape = parts[0].shape();
  for (const Value part : std::span(parts).subspan(1)) {
    for (int64_t other = 0; other < part.rank(); ++other) {
      if (other == axis) continue;
      shape[other] = withinLimits(node, ifFilled(part, axis, part.extent(other), shape[other]));
    }
  }
  return shape;
}

Value conformed(const Node& node, Value part, int64_t axis, Shape shape) {
  if (provablyAtMost(1, part.extent(axis))) return part;
  shape[axis] = part.extent(axis);
  if (shape == part.shape()) return part;
  const std::string what = fmt::format("{} must agree with the other parts except on axis {}",
                                       part.type().toString(), axis);
  for (int64_t other = 0; other < part.rank(); ++other)
    requireEqual(node, ifFilled(part, axis, part.extent(other), shape[other]), shape[other], what);
  return reshape(part, std::move(shape));
}

// The sum of thousands of different extents would be too long a formula.
Value concatInGroups(const Node& node, const std::vector<Value>& parts, int64_t axis) {
  std::vector<Value> groups;
  std::vector<Value> group;
  Dim length = 0;
  for (const Value part : parts) {
    group.push_back(part);
    length = length + part.extent(axis);
    if (withinLimits(node, length) == length) continue;
    groups.push_back(withinLimits(node, concat(std::exchange(group, {}), axis)));
    length = 0;
  }
  groups.insert(groups.end(), group.begin(), group.end());
  return concat(std::move(groups), axis);
}

Value lowerConcat(const Node& node) {
  std::vector<Value> parts = node.inputs();
  // PyTorch lets an empty vector join tensors of any rank.
  if (std::any_of(parts.begin(), parts.end(), [](Value part) { return part.rank() > 1; }))
    std::erase_if(parts, [](Value part) { return part.shape() == Shape{0}; });
  const int64_t rank = parts[0].rank();
  const std::optional<int64_t> fallback =
      node.version() < 4 ? std::optional<int64_t>(1) : std::nullopt;
  const int64_t axis = normalisedAxis(node.integer("axis", fallback), rank);

  const auto hasRank = [&](Value part) { return part.rank() == rank; };
  // The op's own check explains ranks that differ.
  if (!std::all_of(parts.begin(), parts.end(), hasRank) || appendsToCache(parts, axis))
    return concat(parts, axis);
  const Shape shape = commonShape(node, parts, axis);
  for (Value& part : parts) part = conformed(node, part, axis, shape);
  return concatInGroups(node, parts, axis);
}

}  // namespace

std::vector<Converter> concatConverters() { return {{"Concat", 1, lowerConcat}}; }

}  // namespace mir::onnx
