#include "mir/builder.h"

#include <algorithm>

#include "mir/ir/axes.h"
#include "mir/ir/bools.h"
#include "mir/support/format.h"

namespace mir {

Value constant(Graph& graph, Tensor value) {
  value = withCanonicalBools(value);
  return graph.add(ops::Constant{std::move(value)});
}

Value scalar(Graph& graph, ElementType element, double value) {
  return constant(graph, Tensor::ofReals(element, {}, {&value, 1}));
}

Value scalarLike(Value like, double value) { return scalar(like.graph(), like.element(), value); }

Value dims(Graph& graph, std::vector<Dim> values, Extents shape, ElementType element) {
  if (const std::optional<Extents> known = staticExtents(values)) {
    return constant(graph, Tensor::ofIntegers(element, std::move(shape), *known));
  }
  return graph.add(ops::Dims{std::move(values), std::move(shape), element});
}

Value dimValue(Graph& graph, const Dim& value) { return dims(graph, {value}, {}); }

Value iota(Graph& graph, const Dim& extent) { return graph.add(ops::Iota{extent}); }

Value apply(Function function, std::initializer_list<Value> operands) {
  if (operands.size() == 0 || !*operands.begin()) fail("{} needs an operand", nameOf(function));
  return operands.begin()->graph().add(ops::Apply{function}, operands);
}

Value cast(Value x, ElementType to) {
  return x.element() == to ? x : x.graph().add(ops::Cast{to}, {x});
}

Value select(Value condition, Value yes, Value no) {
  return apply(Function::Select, {condition, yes, no});
}
Value less(Value a, Value b) { return apply(Function::Less, {a, b}); }
Value minimum(Value a, Value b) { return apply(Function::Min, {a, b}); }
Value maximum(Value a, Value b) { return apply(Function::Max, {a, b}); }
Value operator+(Value a, Value b) { return apply(Function::Add, {a, b}); }
Value operator-(Value a, Value b) { return apply(Function::Sub, {a, b}); }
Value operator*(Value a, Value b) { return apply(Function::Mul, {a, b}); }
Value operator/(Value a, Value b) { return apply(Function::Div, {a, b}); }
Value scaled(Value x, double factor) { return factor == 1 ? x : x * factor; }

Value reshape(Value x, Shape shape) {
  return x.shape() == shape ? x : x.graph().add(ops::Reshape{std::move(shape)}, {x});
}

Value transpose(Value x, Axes perm) {
  if (perm.empty() || (isIdentity(perm) && std::ssize(perm) == x.rank())) return x;
  return x.graph().add(ops::Transpose{std::move(perm)}, {x});
}

Value transposeMatrices(Value x) { return moveAxis(x, x.rank() - 1, x.rank() - 2); }

Value moveAxis(Value x, int64_t from, int64_t to) {
  if (std::min(from, to) < 0 || std::max(from, to) >= x.rank()) {
    fail("{} has too few axes", x.type().toString());
  }
  Axes perm = identityPermutation(x.rank());
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, from);
  return transpose(x, std::move(perm));
}

Value broadcastTo(Value x, Shape shape) {
  return x.shape() == shape ? x : x.graph().add(ops::Broadcast{std::move(shape)}, {x});
}

Value slice(Value x, int64_t axis, const Dim& start, const Dim& extent, int64_t step) {
  const bool isWhole =
      axis >= 0 && axis < x.rank() && start == 0 && step == 1 && extent == x.extent(axis);
  return isWhole ? x : x.graph().add(ops::Slice{axis, start, extent, step}, {x});
}

Value unsqueeze(Value x, int64_t axis) {
  if (axis < 0 || axis > x.rank()) fail("{} has no place for axis {}", x.type().toString(), axis);
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, int64_t axis) {
  if (axis < 0 || axis >= x.rank()) fail("{} has no axis {}", x.type().toString(), axis);
  Shape shape = x.shape();
  shape.erase(shape.begin() + axis);
  return reshape(x, std::move(shape));
}

Value withRank(Value x, int64_t rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), std::max<int64_t>(rank - x.rank(), 0), 1);
  return reshape(x, std::move(shape));
}

Value alongAxis(Value vector, int64_t axis, int64_t rank) {
  if (axis < 0 || axis >= rank) fail("rank {} has no axis {}", rank, axis);
  Shape shape(rank - axis, 1);
  shape[0] = product(vector.shape());
  return reshape(vector, std::move(shape));
}

Value concat(std::vector<Value> parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  if (parts.size() == 1) return parts[0];
  Graph& graph = parts[0].graph();
  return graph.add(ops::Concat{axis}, std::move(parts));
}

Value gather(Value data, const std::vector<Value>& indices, int64_t axis) {
  std::vector<Value> operands = {data};
  operands.insert(operands.end(), indices.begin(), indices.end());
  return data.graph().add(ops::Gather{axis}, std::move(operands));
}

Value reduce(ops::Reduction kind, Value x, Axes axes) {
  std::sort(axes.begin(), axes.end());
  return axes.empty() ? x : x.graph().add(ops::Reduce{kind, std::move(axes)}, {x});
}

Value fullyConnected(Value a, Value b) { return a.graph().add(ops::FullyConnected{}, {a, b}); }

}  // namespace mir
