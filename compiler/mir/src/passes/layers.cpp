#include "passes/layers.h"

#include "mir/builder.h"
#include "mir/ops/traits.h"
#include "ops/facts.h"

namespace mir {

Rewrite replacedByRaw(const Operation& layer, Value raw) {
  if (const auto* product = layer.as<ops::FullyConnected>())
    raw = transpose(scaled(raw, product->scale), product->permResult);
  raw = cast(raw, layer.operand(0).element());
  const Formula& epilogue = *epilogueOf(layer.op());
  if (epilogue.empty()) return replaced(layer, raw);
  const auto extras = std::span(layer.operands()).subspan(firstExtraOperand(layer.op()));
  std::vector<Value> operands = {raw};
  operands.insert(operands.end(), extras.begin(), extras.end());
  return replaced(layer, spellOut(layer.graph(), epilogue, operands));
}

}  // namespace mir
