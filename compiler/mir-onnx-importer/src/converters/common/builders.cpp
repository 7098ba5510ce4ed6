// Small lowerings that several families use.

#include <algorithm>

#include "converters/converters.h"
#include "translation/scope.h"

namespace mir::onnx {

Converter microsoft(std::string name, std::function<Results(const Node&)> lower,
                    std::vector<std::string_view> attributes) {
  auto checked = [lower = std::move(lower), known = std::move(attributes)](const Node& node) {
    for (const proto::AttributeProto& attribute : stateOf(node).proto.attribute()) {
      // ONNX leaves names that start with two underscores to a tool's own notes.
      const std::string& given = attribute.name();
      if (!given.starts_with("__") && std::find(known.begin(), known.end(), given) == known.end())
        fail("the attribute {} is not supported", quote(given));
    }
    return lower(node);
  };
  return {std::move(name), 1, std::move(checked), "com.microsoft"};
}

void refuseFlags(const Node& node, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (node.integer(name, 0) > 0) fail("{} is not supported", name);
  }
}

size_t choiceOf(const Node& node, const char* attribute, std::initializer_list<const char*> words) {
  const std::vector<std::string> known(words.begin(), words.end());
  const std::string given = node.text(attribute, known[0]);
  for (size_t i = 0; i < known.size(); ++i) {
    if (given == known[i]) return i;
  }
  fail("{} is {}, which is not one of {}", attribute, quote(given), quoteAll(known));
}

Value extentLike(Value like, const Dim& extent) {
  return cast(dimValue(like.graph(), extent), like.element());
}

Value clamp(Value x, Value low, Value high) { return minimum(maximum(x, low), high); }
Value clamp(Value x, double low, double high) {
  return clamp(x, scalarLike(x, low), scalarLike(x, high));
}

Value equal(Value a, Value b) { return apply(Function::Equal, {a, b}); }
Value atMost(Value a, Value b) { return apply(Function::LessOrEqual, {a, b}); }
Value both(Value a, Value b) { return apply(Function::And, {a, b}); }

Value filled(Graph& graph, ElementType element, Shape shape, double value) {
  return broadcastTo(scalar(graph, element, value), std::move(shape));
}

Value reversed(Value x, int64_t axis) {
  return x.extent(axis) == 1 ? x : slice(x, axis, x.extent(axis) - 1, x.extent(axis), -1);
}

Value pick(Value x, int64_t axis, const Dim& index) {
  return squeeze(slice(x, axis, index, 1), axis);
}

Value stack(std::vector<Value> parts, int64_t axis) {
  for (Value& part : parts) part = unsqueeze(part, axis);
  return concat(std::move(parts), axis);
}

Value positionsAlong(Graph& graph, const Shape& shape, int64_t axis) {
  return alongAxis(iota(graph, shape[axis]), axis, std::ssize(shape));
}

Value repeatEach(Value x, int64_t axis, const Dim& repeats) {
  if (repeats == 1) return x;
  Shape spread = x.shape();
  Shape merged = x.shape();
  spread.insert(spread.begin() + axis + 1, repeats);
  merged[axis] = merged[axis] * repeats;
  return reshape(broadcastTo(unsqueeze(x, axis + 1), spread), merged);
}

}  // namespace mir::onnx
