// GELU and SiLU, however an exporter ordered their products and sums.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

// A tree of Muls, and Divs by constants, as a constant times a list of other factors.
struct Product {
  double coefficient = 1;
  std::vector<Value> factors;
};

// Stops at `leaf`, which may itself be a product.
void collectFactors(Value value, Value leaf, Product& into, int depth = 0) {
  constexpr int kDeepest = 4;
  if (value == leaf || depth == kDeepest) {
    into.factors.push_back(value);
    return;
  }
  const Operation& operation = value.producer();
  if (const std::optional<Scaling> scaling = matchScaling(operation)) {
    into.coefficient *= scaling->factor;
    collectFactors(scaling->source, leaf, into, depth + 1);
  } else if (operation.is(Function::Mul)) {
    for (const Value operand : operation.operands()) collectFactors(operand, leaf, into, depth + 1);
  } else {
    into.factors.push_back(value);
  }
}

Product factorsOf(Value value, Value leaf = {}) {
  Product product;
  collectFactors(value, leaf, product);
  return product;
}

bool isClose(double actual, double expected, ElementType type) {
  const int ulps = type == ElementType::F32 ? 8 : 1;
  const double tolerance = ulps * epsilonOf(type);
  return std::abs(actual - expected) <= tolerance * std::abs(expected);
}

// Whether `value` is coefficient * x^power.
bool isMonomial(Value value, double coefficient, Value x, size_t power) {
  const Product product = factorsOf(value, x);
  return isClose(product.coefficient, coefficient, x.element()) &&
         product.factors == std::vector(power, x);
}

bool isOne(Value value) { return scalarValue(value) == 1; }

// The argument of `function` in `value` = 1 + function(argument).
Value argumentOfOnePlus(Value value, Function function) {
  return argumentOf(otherOperand(value, Function::Add, isOne), function);
}

// Whether `root` is coefficient * x * gate.
bool isGated(Value root, double coefficient, Value x, Value gate) {
  const Product product = factorsOf(root, x);
  const std::vector<Value> expected = {x, gate};
  return product.coefficient == coefficient && root.type() == x.type() &&
         std::is_permutation(product.factors.begin(), product.factors.end(), expected.begin(),
                             expected.end());
}

// The x of gate = 1 + erf(x / sqrt(2)).
Value inputOfErfGate(Value gate) {
  const Value argument = argumentOfOnePlus(gate, Function::Erf);
  if (!argument) return {};
  const std::optional<Scaling> scaling = matchScaling(argument.producer());
  if (!scaling || !isClose(scaling->factor, 1 / std::numbers::sqrt2, gate.element())) return {};
  return scaling->source;
}

// The x of gate = 1 + tanh(k * (x + c * x^3)), or of the same with x * (1 + c * x^2) for the sum.
Value inputOfTanhGate(Value gate) {
  constexpr double kCubic = 0.044715;
  const Value argument = argumentOfOnePlus(gate, Function::Tanh);
  if (!argument) return {};
  const Product outer = factorsOf(argument);
  if (!isClose(outer.coefficient, std::sqrt(2 / std::numbers::pi), gate.element())) return {};
  if (outer.factors.size() == 1 && outer.factors[0].producer().is(Function::Add)) {
    const Operation& sum = outer.factors[0].producer();
    for (const size_t i : {0, 1}) {
      const Value x = sum.operand(i);
      if (isMonomial(sum.operand(1 - i), kCubic, x, /*power=*/3)) return x;
    }
  }
  if (outer.factors.size() == 2) {
    for (const size_t i : {0, 1}) {
      const Value x = outer.factors[i];
      const Value square = otherOperand(outer.factors[1 - i], Function::Add, isOne);
      if (square && isMonomial(square, kCubic, x, /*power=*/2)) return x;
    }
  }
  return {};
}

bool isFloatProduct(const Operation& root) {
  return (root.is(Function::Mul) || root.is(Function::Div)) && isFloat(root.result().element());
}

Rewrite recogniseGelu(Operation& root) {
  if (!isFloatProduct(root)) return noMatch();
  for (const Value gate : factorsOf(root.result()).factors) {
    if (const Value x = inputOfErfGate(gate); x && isGated(root.result(), 0.5, x, gate)) {
      return replaced(root, apply(Function::Gelu, {x}));
    }
    if (const Value x = inputOfTanhGate(gate); x && isGated(root.result(), 0.5, x, gate)) {
      return replaced(root, apply(Function::GeluTanh, {x}));
    }
  }
  return noMatch();
}

Rewrite recogniseSilu(Operation& root) {
  if (!root.is(Function::Mul)) return noMatch();
  for (const size_t i : {0, 1}) {
    const Value x = root.operand(i);
    if (argumentOf(root.operand(1 - i), Function::Sigmoid) == x)
      return replaced(root, apply(Function::Silu, {x}));
  }
  return noMatch();
}

}  // namespace

std::vector<Rule> activationRules() {
  return {
      {"recognise-gelu", priority::kRecognise, recogniseGelu},
      {"recognise-silu", priority::kRecognise, recogniseSilu},
  };
}

}  // namespace mir
