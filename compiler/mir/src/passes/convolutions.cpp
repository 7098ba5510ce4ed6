// Padding before a convolution, and batch normalisation after it.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#include "mir/support/format.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

bool isZeros(Value value) {
  while (isView(value.producer().op())) value = value.producer().operand(0);
  return scalarValue(value) == 0;
}

// Conv(Concat(zeros, x, zeros))  ->  Conv(x) with more padding
Rewrite foldPadIntoConv(Operation& root) {
  if (root.as<ops::Conv>() == nullptr) return noMatch();
  const auto* concat = root.operand(0).definedBy<ops::Concat>();
  if (concat == nullptr || concat->axis < 2) return noMatch();
  ops::Conv op = *root.as<ops::Conv>();
  const int64_t spatialAxis = concat->axis - 2;
  Dim& before = op.window.padsBefore[spatialAxis];
  Dim& after = op.window.padsAfter[spatialAxis];
  Value x;
  for (const Value part : root.operand(0).producer().operands()) {
    if (!isZeros(part)) {
      if (x)
        return declined(fmt::format("{} doesn't pad with zeros", nameInModel(root.operand(0))));
      x = part;
    } else if (x) {
      after = after + part.extent(concat->axis);
    } else {
      before = before + part.extent(concat->axis);
    }
  }
  if (!x) return noMatch();
  std::vector<Value> operands = root.operands();
  operands[0] = x;
  return replaced(root, root.graph().add(op, operands));
}

// Whether `value` is a constant that varies at most along the channels of a tensor of `shape`.
bool isPerChannel(Value value, const Shape& shape) {
  if (value.definedBy<ops::Constant>() == nullptr || shape.size() < 3 ||
      value.rank() > std::ssize(shape))
    return false;
  const int64_t channelAxis = value.rank() - std::ssize(shape) + 1;
  const Dim size = product(value.shape());
  return size == 1 || (channelAxis >= 0 && value.extent(channelAxis) == size && size == shape[1]);
}

// Anything else could make a finite result infinite or NaN, or the reverse, once it is regrouped.
bool isOrdinary(Value constant) {
  constexpr double kLargest = 1e18;
  const std::vector<double> values = constant.definedBy<ops::Constant>()->value.toReals();
  return std::all_of(values.begin(), values.end(), [](double x) {
    return x == 0 || (std::abs(x) >= FLT_MIN && std::abs(x) <= kLargest);
  });
}

// input + constant, input - constant or input * constant, with a constant for each channel.
struct AffineStep {
  Function function;
  Value input;
  Value constant;
};

std::optional<AffineStep> matchAffineStep(const Operation& operation) {
  const Function function = operation.as<ops::Apply>()->function;
  if (function != Function::Add && function != Function::Sub && function != Function::Mul)
    return std::nullopt;
  const Shape& shape = operation.result().shape();
  const Value left = operation.operand(0);
  const Value right = operation.operand(1);
  if (function != Function::Sub && isPerChannel(left, shape))
    return AffineStep{.function = function, .input = right, .constant = left};
  if (isPerChannel(right, shape))
    return AffineStep{.function = function, .input = left, .constant = right};
  return std::nullopt;
}

// ((Conv(x, w) + bias) - mean) * scale + shift  ->  Conv(x, w * scale) + one bias,
// and likewise for any chain of sums and products with a constant for each channel.
Rewrite foldBatchNormIntoConv(Operation& root) {
  constexpr size_t kLongestChain = 6;
  std::vector<AffineStep> steps;
  std::string reason;
  Value value = root.result();
  while (steps.size() < kLongestChain && value.definedBy<ops::Apply>() != nullptr) {
    const std::optional<AffineStep> step = matchAffineStep(value.producer());
    if (!step) return noMatch();
    steps.push_back(*step);
    if (reason.empty()) reason = otherUseOf(step->input, value.producer());
    value = step->input;
  }
  const auto* conv = value.definedBy<ops::Conv>();
  if (conv == nullptr || !conv->epilogue.empty() || value.type() != root.result().type())
    return noMatch();
  const bool isLoneBias = steps.size() == 1 && steps[0].function != Function::Mul;
  if (steps.empty() || isLoneBias) return noMatch();
  Value weights = value.producer().operand(1);
  if (!reason.empty()) return declined(reason);
  if (weights.definedBy<ops::Constant>() == nullptr)
    return declined("the convolution's weights are not a constant");
  if (accumulatorOf(weights.element()) != weights.element())
    return declined("scaled weights would lose precision in 16 bits");
  if (!std::all_of(steps.begin(), steps.end(),
                   [](const AffineStep& step) { return isOrdinary(step.constant); })) {
    return declined("a constant is huge, subnormal or not a number");
  }

  Value bias;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Value operand =
        step->function == Function::Sub ? apply(Function::Neg, {step->constant}) : step->constant;
    if (step->function == Function::Mul) {
      weights = weights * alongAxis(operand, 0, weights.rank());
      if (bias) bias = bias * operand;
    } else {
      bias = bias ? bias + operand : operand;
    }
  }
  const Value folded = withOperand(value.producer(), 1, weights);
  return replaced(root, bias ? folded + bias : folded);
}

}  // namespace

std::vector<Rule> convolutionRules() {
  return {
      {"fold-pad-into-conv", priority::kFoldIntoProduct, foldPadIntoConv},
      {"fold-batch-norm-into-conv", priority::kFoldIntoProduct, foldBatchNormIntoConv},
  };
}

}  // namespace mir
