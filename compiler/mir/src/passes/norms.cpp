// LayerNorm and RMSNorm, spelled out. Their weight and bias then fuse as an ordinary epilogue.

#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

struct Mean {
  Value operand;
  Axes axes;
};

std::optional<Mean> matchPlainMean(Value value) {
  const auto* reduce = value.definedBy<ops::Reduce>();
  if (reduce == nullptr || reduce->kind != ops::Reduction::Mean) return std::nullopt;
  return Mean{value.producer().operand(0), reduce->axes};
}

// The mean may also be replaced where it has no elements, because a norm then has none either.
std::optional<Mean> matchMean(Value value) {
  const Operation& choice = value.producer();
  if (!choice.is(Function::Select)) return matchPlainMean(value);
  const auto* condition = choice.operand(0).definedBy<ops::Dims>();
  std::optional<Mean> mean = matchPlainMean(choice.operand(1));
  if (condition == nullptr || !mean || value.type() != choice.operand(1).type())
    return std::nullopt;
  Dim hasElements = 1;
  for (const int64_t axis : mean->axes) hasElements = min(hasElements, mean->operand.extent(axis));
  return condition->values == Shape{hasElements} ? mean : std::nullopt;
}

// Whether `value` is x - mean(x), along these axes.
bool isCentered(Value value, const Axes& axes) {
  const Operation& difference = value.producer();
  if (!difference.is(Function::Sub)) return false;
  const std::optional<Mean> mean = matchMean(difference.operand(1));
  return mean && mean->axes == axes && mean->operand == difference.operand(0);
}

bool isSquareOf(Value value, Value x) {
  const Operation& product = value.producer();
  return product.is(Function::Mul) && product.operand(0) == x && product.operand(1) == x;
}

struct Quotient {
  Value numerator;
  Value denominator;
};

// a / b, or a * (1 / b) in either order.
std::optional<Quotient> matchQuotient(const Operation& root) {
  if (root.is(Function::Div)) return Quotient{root.operand(0), root.operand(1)};
  if (!root.is(Function::Mul)) return std::nullopt;
  for (const size_t i : {0, 1}) {
    const Operation& reciprocal = root.operand(i).producer();
    if (reciprocal.is(Function::Div) && scalarValue(reciprocal.operand(0)) == 1)
      return Quotient{root.operand(1 - i), reciprocal.operand(1)};
  }
  return std::nullopt;
}

struct DivisionByRoot {
  Value numerator;
  Value radicand;
};

// d / sqrt(v), or d * v^-0.5.
std::optional<DivisionByRoot> matchDivisionByRoot(const Operation& root) {
  if (const std::optional<Quotient> quotient = matchQuotient(root)) {
    if (const Value radicand = argumentOf(quotient->denominator, Function::Sqrt))
      return DivisionByRoot{quotient->numerator, radicand};
  }
  if (!root.is(Function::Mul)) return std::nullopt;
  for (const size_t i : {0, 1}) {
    const Operation& power = root.operand(i).producer();
    if (power.is(Function::Pow) && scalarValue(power.operand(1)) == -0.5)
      return DivisionByRoot{root.operand(1 - i), power.operand(0)};
  }
  return std::nullopt;
}

// d / sqrt(mean(d * d) + epsilon), where d is x or x - mean(x)  ->  Norm(x)
Rewrite recogniseNorm(Operation& root) {
  const std::optional<DivisionByRoot> division = matchDivisionByRoot(root);
  if (!division) return noMatch();
  const auto [deviation, radicand] = *division;
  const auto [epsilon, variance] = matchCommuted(radicand, Function::Add, scalarValue);
  if (!epsilon) return noMatch();
  const std::optional<Mean> mean = matchMean(variance);
  if (!mean || mean->axes.empty() || !isSquareOf(mean->operand, deviation)) return noMatch();
  if (root.result().type() != deviation.type()) return noMatch();

  const Axes& axes = mean->axes;
  const bool centered = isCentered(deviation, axes);
  const Value x = centered ? deviation.producer().operand(0) : deviation;
  const ops::Norm norm = {.epsilon = *epsilon, .centered = centered};

  if (axes.size() == 1) {
    const int64_t last = x.rank() - 1;
    const Value normalised = root.graph().add(norm, {moveAxis(x, axes[0], last)});
    return replaced(root, moveAxis(normalised, last, axes[0]));
  }
  if (axes[0] + std::ssize(axes) != x.rank())
    return declined("the normalised axes are not the last ones");
  Shape rows(x.shape().begin(), x.shape().begin() + axes[0]);
  rows.push_back(product(std::span(x.shape()).subspan(axes[0])));
  const Value normalised = root.graph().add(norm, {reshape(x, rows)});
  return replaced(root, reshape(normalised, x.shape()));
}

}  // namespace

std::vector<Rule> normRules() { return {{"recognise-norm", priority::kRecognise, recogniseNorm}}; }

}  // namespace mir
