#pragma once

#include <optional>
#include <span>
#include <vector>

#include "mir/ops.h"

/// What the compiler's own parts ask about functions and ops.
namespace mir {

std::optional<Function> functionNamed(std::string_view name);
bool isCommutative(Function function);

/// The element type that `function` gives; throws if it doesn't accept these. Not for Cast.
ElementType resultElement(Function function, std::span<const ElementType> arguments);

/// The call that is the only use of register `value`, if it is to `function`; otherwise null.
const Instruction* soleUse(const Formula& formula, int value, Function function);

/// What an Apply, Cast or Elementwise computes from operands of these types; nothing for the rest.
std::optional<Formula> formulaOf(const Op& op, std::span<const ElementType> operands);

/// The type of an epilogue's operand 0, given that of the op's first operand.
ElementType rawElementOf(const Op& op, ElementType first);

/// The result of reducing no elements; for a mean, the start of its sum.
Scalar identityOf(ops::Reduction kind, ElementType type);

/// The symbols that the op defines.
std::span<const Dim> definitionsOf(const Op& op);

/// Whether the op may define symbols or handle containers. It runs on the host, and ends a stage of
/// the plan.
bool isDynamic(const Op& op);

/// Whether the op can be computed at compile time: no attribute holds a symbol or a body, and it is
/// neither dynamic nor Entropy.
bool isStatic(Op op);

/// Applies the op's type rule. Throws if the operands can never suit it, and appends to
/// `requirements` whatever depends on the symbols.
std::vector<Type> inferTypes(const Op& op, std::span<const Type> operands,
                             std::vector<Requirement>& requirements);

/// Whether the two have the same name and attributes. Floats compare by their bits.
bool sameOp(const Op& a, const Op& b);

}  // namespace mir
