#pragma once

#include <optional>
#include <span>

#include "mir/ops.h"

/// What the compiler's own parts ask about the elementwise functions.
namespace mir {

std::optional<Function> functionNamed(std::string_view name);
bool isCommutative(Function function);
inline bool isQuantization(Function function) {
  return function == Function::Quantize || function == Function::Dequantize;
}

/// The element type that `function` gives; throws if it doesn't accept these. Not for Cast.
ElementType resultElement(Function function, std::span<const ElementType> arguments);

/// How closely a sound backend computes y = function(x) on floats.
enum class Accuracy : uint8_t {
  Exact,
  CorrectlyRounded,    ///< IEEE 754 defines it to the last bit.
  Relative,            ///< To a few last places of y.
  Absolute,            ///< Of |y| + 1, as functions that level off are commonly approximated.
  RelativeToArgument,  ///< Of |y| + |x|: x times a function that levels off.
  ThroughLogarithm,    ///< Of y, and more as log(y) grows, since it may be computed as exp(log(y)).
};

Accuracy accuracyOf(Function function);

/// The function that joins two terms of the reduction; for a mean, of its sum.
Function combinerOf(ops::Reduction kind);
/// The result of reducing no elements; for a mean, the start of its sum.
Scalar identityOf(ops::Reduction kind, ElementType type);

/// The call that is the only use of register `value`, if it is to `function`; otherwise null.
const Instruction* soleUse(const Formula& formula, int value, Function function);

}  // namespace mir
