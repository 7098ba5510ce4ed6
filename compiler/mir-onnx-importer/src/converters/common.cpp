// Small lowerings that several families use.

#include "converters/converters.h"

namespace mir::onnx {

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
