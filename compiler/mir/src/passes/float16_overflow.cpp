#include "passes/float16_overflow.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "mir/ops/rounding.h"
#include "mir/ops/traits.h"

namespace mir {
namespace {

bool holdsFloat16Infinity(const Tensor& tensor) {
  if (tensor.element() != ElementType::F16) return false;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    if (std::isinf(tensor.at(i).real())) return true;
  }
  return false;
}

bool hasFloat16Register(const Op& op) {
  const std::span<const Instruction> code = formulaHeldBy(op)->instructions();
  const auto isFloat16 = [](const Instruction& each) { return each.type == ElementType::F16; };
  return std::any_of(code.begin(), code.end(), isFloat16);
}

}  // namespace

bool overflowsFloat16(const Op& op, std::span<const Tensor> operands, const Tensor& result) {
  const bool converts =
      std::holds_alternative<ops::Cast>(op) || std::holds_alternative<ops::Bitcast>(op);
  return !converts && !isFused(op) && holdsFloat16Infinity(result) &&
         std::none_of(operands.begin(), operands.end(), holdsFloat16Infinity);
}

bool overflowsFloat16Inside(const Op& op, std::span<const Tensor> operands, Evaluator evaluator) {
  if (!isFused(op) || !hasFloat16Register(op)) return false;
  Graph parts;
  std::vector<Value> constants;
  for (const Tensor& operand : operands) constants.push_back(parts.add(ops::Constant{operand}));
  parts.addOutput("", addUnfused(parts, op, std::move(constants)));
  std::unordered_map<const Operation*, Tensor> results;
  for (const Operation* part : parts.operations()) {
    std::vector<Tensor> in;
    for (const Value operand : part->operands()) in.push_back(results.at(&operand.producer()));
    results[part] = evaluator(part->op(), in)[0];
    if (!in.empty() && overflowsFloat16(part->op(), in, results[part])) return true;
  }
  return false;
}

}  // namespace mir
