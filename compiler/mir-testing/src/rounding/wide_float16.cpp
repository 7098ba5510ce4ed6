// It shares no code with a backend's lowering, so that it can judge one.

#include "rounding/wide_float16.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/error.h"
#include "mir/interpreter.h"
#include "mir/ops/rounding.h"
#include "mir/ops/traits.h"
#include "mir/passes/cast_placement.h"
#include "mir/passes/lowering.h"

namespace mir::checking {
namespace {

using enum ElementType;

bool isFloat16(Value value) { return value.element() == F16; }

bool isRoundedNeedlessly(Value value) {
  return isPlaced(value.producer(), CastPlacement::Kind::Optional);
}

Value widened(Value value) {
  if (isRoundedNeedlessly(value)) return value.producer().operand(0);
  return isFloat16(value) ? cast(value, F32) : value;
}

bool touchesFloat16(const Operation& operation) {
  if (std::any_of(operation.operands().begin(), operation.operands().end(), isFloat16)) return true;
  const Formula* formula = formulaHeldBy(operation.op());
  const auto isHalf = [](const Instruction& each) { return each.type == F16; };
  return formula != nullptr &&
         std::any_of(formula->instructions().begin(), formula->instructions().end(), isHalf);
}

bool usesFloat16(const Graph& graph) {
  for (const Operation* operation : graph.operations()) {
    if (touchesFloat16(*operation)) return true;
    for (const Body& body : bodiesOf(operation->op())) {
      if (usesFloat16(*body)) return true;
    }
  }
  return false;
}

Rewrite computeWidely(Operation& root) {
  const Op& op = root.op();
  if (!touchesFloat16(root) || root.as<ops::Bitcast>() != nullptr) return noMatch();
  if (!isView(op) && kindOf(op) != OpKind::Kernel) return noMatch();
  if (isFused(op)) return replaced(root, addUnfused(root.graph(), op, root.operands()));

  const auto* conversion = root.as<ops::Cast>();
  const bool isExact = isView(op) || conversion != nullptr || root.as<ops::Gather>() != nullptr;
  if (isExact && !isRoundedNeedlessly(root.operand(0))) return noMatch();
  if (conversion != nullptr) return replaced(root, cast(widened(root.operand(0)), conversion->to));

  std::vector<Value> operands;
  for (const Value operand : root.operands()) operands.push_back(widened(operand));
  const Value wide = root.graph().add(op, std::move(operands));
  if (!isFloat16(root.result())) return replaced(root, wide);
  const Value rounded = cast(wide, F16);
  rounded.producer().setAlgorithm(std::make_shared<CastPlacement>(CastPlacement::Kind::Optional));
  return replaced(root, rounded);
}

}  // namespace

std::optional<Graph> withWideFloat16(const Graph& graph) {
  if (!usesFloat16(graph)) return std::nullopt;
  Graph wide = graph.clone();
  applyRules(wide, {{.name = "compute-widely", .apply = computeWidely}}, nullptr);
  return wide;
}

std::optional<std::vector<Tensor>> interpretWidely(const Graph& graph,
                                                   std::span<const Tensor> inputs) {
  const std::optional<Graph> wide = withWideFloat16(graph);
  if (!wide) return std::nullopt;
  try {
    return interpret(*wide, inputs);
  } catch (const Error&) {
    // Without the rounding, an index is out of range.
    return std::nullopt;
  }
}

Tensor convertedTo(ElementType type, const Tensor& x) {
  return x.element() == type ? x : evaluateOp(ops::Cast{type}, {&x, 1})[0];
}

}  // namespace mir::checking
