// LayerNorm and RMSNorm, spelled out. Their weight and bias then fuse as an ordinary epilogue.

#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

// The operand of a mean whose axes are `axes`; or of any mean, setting `axes`, if that is empty.
Value operandOfMean(Value value, Axes& axes) {
  const auto* mean = value ? value.definedBy<ops::Reduce>() : nullptr;
  if (mean == nullptr || mean->kind != ops::Reduction::Mean ||
      (!axes.empty() && axes != mean->axes))
    return {};
  axes = mean->axes;
  return value.producer().operand(0);
}

// Splits a / b, or a * (1 / b) in either order, into a and b.
std::optional<std::pair<Value, Value>> matchQuotient(const Operation& root) {
  if (root.is(Function::Div)) return {{root.operand(0), root.operand(1)}};
  for (size_t i = 0; root.is(Function::Mul) && i < 2; ++i) {
    const Operation& reciprocal = root.operand(i).producer();
    if (reciprocal.is(Function::Div) && scalarValue(reciprocal.operand(0)) == 1) {
      return {{root.operand(1 - i), reciprocal.operand(1)}};
    }
  }
  return std::nullopt;
}

// The value under the root in d / sqrt(v) or d * v^-0.5, and d.
std::optional<std::pair<Value, Value>> matchDivisionByRoot(const Operation& root) {
  if (const auto quotient = matchQuotient(root)) {
    if (const Value radicand = argumentOf(quotient->second, Function::Sqrt))
      return {{quotient->first, radicand}};
  }
  for (size_t i = 0; root.is(Function::Mul) && i < 2; ++i) {
    const Operation& power = root.operand(i).producer();
    if (power.is(Function::Pow) && scalarValue(power.operand(1)) == -0.5)
      return {{root.operand(1 - i), power.operand(0)}};
  }
  return std::nullopt;
}

// d / sqrt(mean(d * d) + epsilon), where d is x or x - mean(x)  ->  Norm(x)
Rewrite recogniseNorm(Operation& root) {
  const auto division = matchDivisionByRoot(root);
  if (!division) return noMatch();
  const auto [deviation, radicand] = *division;
  std::optional<double> epsilon;
  const Value variance = otherOperand(
      radicand, Function::Add, [&](Value x) { return (epsilon = scalarValue(x)).has_value(); });
  Axes axes;
  const Value squares = operandOfMean(variance, axes);
  if (!squares || axes.empty() || !squares.producer().is(Function::Mul) ||
      squares.producer().operands() != std::vector(2, deviation) ||
      root.result().type() != deviation.type()) {
    return noMatch();
  }
  const Operation& difference = deviation.producer();
  const bool centered = difference.is(Function::Sub) &&
                        operandOfMean(difference.operand(1), axes) == difference.operand(0);
  const Value x = centered ? difference.operand(0) : deviation;
  const ops::Norm norm = {.epsilon = *epsilon, .centered = centered};

  if (axes.size() == 1) {
    const int64_t last = x.rank() - 1;
    return replaced(root,
                    moveAxis(root.graph().add(norm, {moveAxis(x, axes[0], last)}), last, axes[0]));
  }
  if (axes[0] + std::ssize(axes) != x.rank())
    return declined("the normalised axes are not the last ones");
  Shape rows(x.shape().begin(), x.shape().begin() + axes[0]);
  rows.push_back(product(std::span(x.shape()).subspan(axes[0])));
  return replaced(root, reshape(root.graph().add(norm, {reshape(x, rows)}), x.shape()));
}

}  // namespace

std::vector<Rule> normRules() { return {{"recognise-norm", priority::kRecognise, recogniseNorm}}; }

}  // namespace mir
