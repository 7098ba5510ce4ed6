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
  std::vector<Value> operands = root.operands();
  operands[0] = {};
  for (const Value part : root.operand(0).producer().operands()) {
    if (!isZeros(part)) {
      if (std::exchange(operands[0], part))
        return declined(fmt::format("{} doesn't pad with zeros", nameInModel(root.operand(0))));
      continue;
    }
    Dim& pad = (operands[0] ? op.window.padsAfter : op.window.padsBefore)[concat->axis - 2];
    pad = pad + part.extent(concat->axis);
  }
  return operands[0] ? replaced(root, root.graph().add(op, operands)) : noMatch();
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
  const std::vector<double> values = constant.definedBy<ops::Constant>()->value.toReals();
  return std::all_of(values.begin(), values.end(), [](double x) {
    return x == 0 || (std::abs(x) >= FLT_MIN && std::abs(x) <= 1e18);
  });
}

// ((Conv(x, w) + bias) - mean) * scale + shift  ->  Conv(x, w * scale) + one bias,
// and likewise for any chain of sums and products with a constant for each channel.
Rewrite foldBatchNormIntoConv(Operation& root) {
  constexpr size_t kLongestChain = 6;
  std::vector<std::pair<Function, Value>> steps;
  std::string reason;
  Value value = root.result();
  while (steps.size() < kLongestChain && value.definedBy<ops::Apply>() != nullptr) {
    const Operation& step = value.producer();
    const Function function = step.as<ops::Apply>()->function;
    if (function != Function::Add && function != Function::Sub && function != Function::Mul)
      return noMatch();
    const size_t known =
        function != Function::Sub && isPerChannel(step.operand(0), value.shape()) ? 0 : 1;
    if (!isPerChannel(step.operand(known), value.shape())) return noMatch();
    steps.emplace_back(function, step.operand(known));
    value = step.operand(1 - known);
    if (reason.empty()) reason = otherUseOf(value, step);
  }
  const auto* conv = value.definedBy<ops::Conv>();
  if (conv == nullptr || !conv->epilogue.empty() || value.type() != root.result().type() ||
      steps.empty() || (steps.size() == 1 && steps[0].first != Function::Mul)) {
    return noMatch();
  }
  Value weights = value.producer().operand(1);
  if (!reason.empty()) return declined(reason);
  if (weights.definedBy<ops::Constant>() == nullptr)
    return declined("the convolution's weights are not a constant");
  if (accumulatorOf(weights.element()) != weights.element())
    return declined("scaled weights would lose precision in 16 bits");
  if (!std::all_of(steps.begin(), steps.end(),
                   [](const auto& step) { return isOrdinary(step.second); })) {
    return declined("a constant is huge, subnormal or not a number");
  }

  Value bias;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const Value operand =
        step->first == Function::Sub ? apply(Function::Neg, {step->second}) : step->second;
    if (step->first == Function::Mul) {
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
