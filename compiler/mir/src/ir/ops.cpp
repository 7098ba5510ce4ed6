#include "mir/ops.h"

#include <cmath>

#include "mir/ir/op_traits.h"

namespace mir {

ElementType rawElementOf(const Op& op, ElementType first) {
  const bool widens =
      std::holds_alternative<ops::FullyConnected>(op) && isInteger(first) && bitsOf(first) == 8;
  return widens ? ElementType::I32 : first;
}

Scalar identityOf(ops::Reduction kind, ElementType type) {
  if (kind != ops::Reduction::Min && kind != ops::Reduction::Max) {
    return castScalar(Scalar::ofInteger(kind == ops::Reduction::Product ? 1 : 0), ElementType::I64,
                      type);
  }
  const bool wantsLargest = kind == ops::Reduction::Min;
  if (isFloat(type)) return Scalar::ofReal(wantsLargest ? HUGE_VAL : -HUGE_VAL);
  const uint64_t smallest = isSigned(type) ? uint64_t{1} << (bitsOf(type) - 1) : 0;
  return roundScalar(type,
                     Scalar::ofInteger(static_cast<int64_t>(wantsLargest ? ~smallest : smallest)));
}

bool isView(const Op& op) {
  return std::holds_alternative<ops::Reshape>(op) || std::holds_alternative<ops::Transpose>(op) ||
         std::holds_alternative<ops::Broadcast>(op) || std::holds_alternative<ops::Slice>(op);
}

std::span<const Dim> definitionsOf(const Op& op) {
  return std::visit(
      [](const auto& attributes) -> std::span<const Dim> {
        if constexpr (requires { attributes.defines; }) return attributes.defines;
        return {};
      },
      op);
}

bool isDynamic(const Op& op) {
  return std::visit(
             [](const auto& attributes) {
               return requires { attributes.defines; };
             },
             op) ||
         std::holds_alternative<ops::Pack>(op) || std::holds_alternative<ops::Splice>(op) ||
         std::holds_alternative<ops::Length>(op);
}

std::optional<Formula> formulaOf(const Op& op, std::span<const ElementType> operands) {
  if (const auto* region = std::get_if<ops::Elementwise>(&op)) return region->formula;
  const auto* apply = std::get_if<ops::Apply>(&op);
  const auto* cast = std::get_if<ops::Cast>(&op);
  if (apply == nullptr && cast == nullptr) return std::nullopt;
  Formula formula;
  std::vector<int> arguments;
  for (const ElementType type : operands) {
    arguments.push_back(formula.operand(static_cast<int>(arguments.size()), type));
  }
  return formula.endingAt(apply != nullptr ? formula.call(apply->function, arguments)
                                           : formula.cast(arguments.at(0), cast->to));
}

}  // namespace mir
