#include "shape_inference/dynamic_extents.h"

#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/support/format.h"
#include "shape_inference/constant_evaluation.h"
#include "translation/scope.h"

namespace mir::onnx {

Value elementOf(Value value, int64_t index) {
  const Value flat = reshape(value, {product(value.shape())});
  return cast(reshape(slice(flat, 0, index, 1), {}), ElementType::I64);
}

Dim freshExtent(const Node& node) {
  const NodeState& state = stateOf(node);
  const size_t number = state.scope.model().nextSymbol();
  return Dim::symbol(fmt::format("{}_{}", state.proto.op_type(), number));
}

Results addDynamic(const Node& node, Op op, std::vector<Value> operands) {
  Graph& graph = operands.at(0).graph();
  Results results;
  std::vector<Tensor> known;
  for (const Value operand : operands) {
    if (const std::optional<Tensor> tensor = tryEvaluate(operand)) known.push_back(*tensor);
  }
  if (known.size() == operands.size()) {
    for (Tensor& result : evaluateOp(op, known))
      results.push_back(constant(graph, std::move(result)));
    return results;
  }
  const Operation& added =
      stateOf(node).scope.model().addOrReuse(std::move(op), std::move(operands));
  for (size_t i = 0; i < added.resultCount(); ++i) results.push_back(added.result(i));
  return results;
}

Dim measure(const Node& node, Value value) {
  const Value number = cast(reshape(value, {}), ElementType::I64);
  const Value measured = addDynamic(node, ops::Measure{{freshExtent(node)}}, {number})[0];
  return measured.extent(1);
}

}  // namespace mir::onnx
