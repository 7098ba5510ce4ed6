#pragma once

#include <cmath>
#include <optional>

#include "instruction_sets/integer_loops.h"
#include "mir/formula.h"

namespace mir::cpu {

/// Follows one value through the calls of a formula, for as long as each is its only use.
class FormulaCursor {
 public:
  FormulaCursor(const Formula& formula, int start) : formula_(&formula), value_(start) {}

  int value() const { return value_; }
  const Instruction& at(int index) const { return formula_->instructions()[index]; }
  bool isAtEnd() const { return value_ + 1 == std::ssize(formula_->instructions()); }

  /// The call that comes next, or null if it is not to `function`.
  const Instruction* next(Function function) const;
  /// The other argument of that call, if it has two.
  const Instruction* otherOf(Function function) const;
  /// Moves past that call, which there must be.
  void pass(Function function);

 private:
  const Formula* formula_;
  int value_;
};

struct Bounds {
  float low = -HUGE_VALF;
  float high = HUGE_VALF;
};

/// Moves past Relu, and then past a Max and a Min with literals, as a Clip is. Nothing if none
/// comes.
std::optional<Bounds> takeClamp(FormulaCursor& cursor);

/// Moves past a Quantize to bytes, whose scale is an ordinary positive literal and whose zero point
/// is a literal. Those bounds come before it.
std::optional<Requantization> takeQuantize(FormulaCursor& cursor, const Bounds& bounds);

/// The value of a float literal that is positive, and far from overflow either way.
std::optional<float> ordinaryScale(const Instruction& instruction);

}  // namespace mir::cpu
