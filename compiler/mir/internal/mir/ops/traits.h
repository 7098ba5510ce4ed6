#pragma once

#include <optional>
#include <span>
#include <vector>

#include "mir/ops.h"

/// What the compiler's own parts ask about an op. Each answer comes from its family's file in
/// src/ops/families, as do those of cost.h and rounding.h.
namespace mir {

/// How an op is run.
enum class OpKind : uint8_t {
  Given,      ///< Its elements exist before the run.
  Table,      ///< Its elements follow from the symbols, and are written when a shape is bound.
  View,       ///< It only changes strides.
  Kernel,     ///< A backend computes it.
  Random,     ///< Likewise, with another result on each run.
  Recurrent,  ///< It runs a body, whose shapes don't change, on the device.
  Dynamic,    ///< The evaluator computes it on the host. It may define symbols or use containers.
  Control,    ///< Likewise on the host, but by the runtime itself, which also runs its bodies.
};

OpKind kindOf(const Op& op);

/// Whether the op runs on the host and ends a stage of the plan.
inline bool isDynamic(const Op& op) {
  const OpKind kind = kindOf(op);
  return kind == OpKind::Dynamic || kind == OpKind::Control;
}

/// Whether `runControlFlow` runs it.
inline bool isControlFlow(const Op& op) {
  const OpKind kind = kindOf(op);
  return kind == OpKind::Recurrent || kind == OpKind::Control;
}

/// Whether the op can be computed at compile time: it is neither random, dynamic nor control flow,
/// and no attribute holds a symbol.
bool isStatic(Op op);

/// The layout of a kernel's result, when nothing downstream asks for one.
enum class ResultLayout : uint8_t {
  RowMajor,
  OfLargestOperand,  ///< So that a layout stays put from layer to layer.
  OfFirstOperand,    ///< Likewise, if that has the result's rank.
};

ResultLayout resultLayoutOf(const Op& op);

/// Applies the op's type rule. Throws if the operands can never suit it, and appends to
/// `requirements` whatever depends on the symbols.
std::vector<Type> inferTypes(const Op& op, std::span<const Type> operands,
                             std::vector<Requirement>& requirements);

/// The symbols that the op defines.
std::span<const Dim> definitionsOf(const Op& op);

/// What an elementwise op computes from operands of these types; nothing for the rest.
std::optional<Formula> formulaOf(const Op& op, std::span<const ElementType> operands);

/// The formula among the op's attributes, whatever it is for, or null if it has none.
const Formula* formulaHeldBy(const Op& op);

/// The formula that finishes the op's result, or null if it can't have one.
Formula* epilogueOf(Op& op);
const Formula* epilogueOf(const Op& op);

/// For an op that holds a formula: the position among its operands of the formula's operand 1.
size_t firstExtraOperand(const Op& op);
/// For an op that holds a formula: the type of the formula's operand 0, given that of the op's.
ElementType rawElementOf(const Op& op, ElementType first);

/// Whether the two have the same name and attributes. Floats compare by their bits.
bool sameOp(const Op& a, const Op& b);

}  // namespace mir
