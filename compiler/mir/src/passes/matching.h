#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mir/builder.h"
#include "mir/passes.h"

/// What the built-in rules share.
namespace mir {

/// The value of a one-element constant, of any rank.
std::optional<double> scalarValue(Value value);

/// The elements of a constant that is read through views, and perhaps cast.
std::optional<Tensor> constantValue(Value value, Evaluator evaluator);

/// The operand of `value` if it is the result of the unary `function`; otherwise null.
Value argumentOf(Value value, Function function);

template <class Found>
struct CommutedMatch {
  Found found = {};  ///< What the matcher returned for one operand.
  Value other;       ///< The other operand; null if neither matched.
};

/// If `value` is the commutative `function` of two operands, tries `match` on the second and then
/// on the first. `match` returns what it found, such as a Value or an optional.
template <class Matcher>
auto matchCommuted(Value value, Function function, const Matcher& match) {
  using Match = CommutedMatch<decltype(match(value))>;
  if (!value || !value.producer().is(function)) return Match{};
  const Operation& operation = value.producer();
  for (const size_t i : {1, 0}) {
    if (const auto found = match(operation.operand(i)))
      return Match{found, operation.operand(1 - i)};
  }
  return Match{};
}

/// If `value` is the commutative `function` of two operands, one of which satisfies `matches`,
/// the other one; otherwise null.
Value otherOperand(Value value, Function function, const std::function<bool(Value)>& matches);

/// A float value times, or divided by, a one-element constant that leaves its shape alone or only
/// adds leading axes.
struct Scaling {
  Value source;
  double factor;
};
std::optional<Scaling> matchScaling(const Operation& operation);

/// The producer's name in the model, quoted, for a near miss's reason.
std::string nameInModel(Value value);

/// Why `value` can't be absorbed into `user`, such as "'fc1' is also an output"; or "" if it can.
std::string otherUseOf(Value value, const Operation& user);

/// Adds an op like `operation`'s, with one operand replaced.
Value withOperand(const Operation& operation, size_t index, Value operand);

}  // namespace mir
