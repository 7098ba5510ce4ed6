// Packed weights, for the backends that multiply only floats.

#include "mir/ir/packed_blocks.h"
#include "mir/ops/rounding.h"
#include "mir/ops/traits.h"
#include "mir/passes/lowering.h"
#include "mir/support/spill.h"

namespace mir {
namespace {

// PackedProduct(a, weights, scales, zero points)  ->  FullyConnected(a, float weights)
Rewrite expandPackedWeights(Operation& root) {
  const auto* op = root.as<ops::PackedProduct>();
  if (op == nullptr) return noMatch();
  Graph& graph = root.graph();
  std::optional<Tensor> weights = expandedWeightsOf(root);
  if (!weights) return replaced(root, addUnfused(graph, *op, root.operands()));

  const Value expanded = graph.add(ops::Constant{spilled(std::move(*weights))});
  std::vector<Value> operands = {root.operand(0), expanded};
  const auto extras = std::span(root.operands()).subspan(firstExtraOperand(*op));
  operands.insert(operands.end(), extras.begin(), extras.end());
  const ops::FullyConnected product = {.permB = {1, 0}, .epilogue = op->epilogue};
  return replaced(root, graph.add(product, std::move(operands)));
}

}  // namespace

std::vector<Rule> loweringRulesOf(const Backend& backend) {
  std::vector<Rule> rules = backend.loweringRules();
  if (!backend.readsPackedWeights())
    rules.push_back({"expand-packed-weights", priority::kSimplify, expandPackedWeights});
  return rules;
}

}  // namespace mir
