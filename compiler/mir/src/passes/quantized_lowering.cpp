// Quantised operations as plainer ones, for the backends that have no kernels for them.

#include "mir/builder.h"
#include "mir/ir/packed_blocks.h"
#include "mir/ir/quantization.h"
#include "mir/ops/rounding.h"
#include "mir/ops/traits.h"
#include "mir/passes/lowering.h"
#include "mir/passes/padding.h"
#include "mir/support/spill.h"

namespace mir {
namespace {

using enum ElementType;

// PackedProduct(a, weights, scales, zero points)  ->  FullyConnected(a, float weights)
Rewrite expandPackedWeights(Operation& root) {
  const auto* op = root.as<ops::PackedProduct>();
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

// Floats hold the sums exactly, if they are wide enough for the longest.
Value convolveAsFloats(const ops::IntegerConv& op, const Operation& root) {
  constexpr int64_t kMostTermsInFloat32 = (1 << 24) / (UINT8_MAX * UINT8_MAX);
  const Value x = root.operand(0);
  const Value weights = root.operand(1);
  const Dim terms = product(std::span(weights.shape()).subspan(1));
  const ElementType wide = provablyAtMost(terms, kMostTermsInFloat32) ? F32 : F64;
  const Value zeroPoints = reshape(root.operand(3), {product(root.operand(3).shape())});
  const std::vector centred = {
      cast(x, wide) - cast(root.operand(2), wide),
      cast(weights, wide) - cast(alongAxis(zeroPoints, 0, weights.rank()), wide)};
  return cast(root.graph().add(ops::Conv{.window = op.window, .groups = op.groups}, centred), I32);
}

// IntegerProduct  ->  FullyConnected of bytes, and IntegerConv  ->  Conv
Rewrite expandIntegerLayer(Operation& root) {
  const auto* conv = root.as<ops::IntegerConv>();
  const std::vector<Value>& in = root.operands();
  const Value sums =
      conv != nullptr ? convolveAsFloats(*conv, root) : productOfBytes(in[0], in[1], in[2], in[3]);
  const Formula& epilogue = *epilogueOf(root.op());
  if (epilogue.empty()) return replaced(root, sums);
  const auto extras = std::span(in).subspan(firstExtraOperand(root.op()));
  std::vector<Value> operands = {sums};
  operands.insert(operands.end(), extras.begin(), extras.end());
  return replaced(root, root.graph().add(ops::Elementwise{epilogue}, std::move(operands)));
}

// Quantize and Dequantize  ->  their arithmetic
Rewrite expandQuantization(Operation& root) {
  std::vector<ElementType> elements;
  for (const Value operand : root.operands()) elements.push_back(operand.element());
  Op op = root.op();
  if (const std::optional<Formula> formula = formulaOf(op, elements))
    op = ops::Elementwise{withoutQuantization(*formula)};
  if (Formula* epilogue = epilogueOf(op)) *epilogue = withoutQuantization(*epilogue);
  if (callsQuantization(op) || formulaHeldBy(op)->instructions().size() > kMaxFormulaLength)
    return replaced(root, addUnfused(root.graph(), root.op(), root.operands()));
  return replaced(root, root.graph().add(std::move(op), root.operands()));
}

bool isPackedProduct(const Op& op) { return std::holds_alternative<ops::PackedProduct>(op); }

bool isIntegerLayer(const Op& op) {
  return std::holds_alternative<ops::IntegerProduct>(op) ||
         std::holds_alternative<ops::IntegerConv>(op);
}

}  // namespace

std::vector<Rule> loweringRulesOf(const Backend& backend) {
  std::vector<Rule> rules = backend.loweringRules();
  const auto add = [&](std::string name, bool (*matches)(const Op&),
                       Rewrite (*expand)(Operation&)) {
    const auto apply = [=, &backend](Operation& root) {
      return matches(root.op()) && !backend.runsQuantized(root) ? expand(root) : noMatch();
    };
    rules.push_back({std::move(name), priority::kSimplify, apply});
  };
  add("expand-packed-weights", isPackedProduct, expandPackedWeights);
  add("expand-integer-layers", isIntegerLayer, expandIntegerLayer);
  add("expand-quantization", callsQuantization, expandQuantization);
  if (backend.skipsPadding()) rules.push_back(skipPaddingRule());
  return rules;
}

}  // namespace mir
