// What a model has quantised stays so. These rules come first, before a weight's Dequantize is
// folded.

#include "mir/ir/quantization.h"

#include <algorithm>
#include <cmath>

#include "mir/support/format.h"
#include "passes/layers.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

Quantized asScalars(const Quantized& x) {
  return {x.values, reshape(x.scale, {}), reshape(x.zeroPoint, {})};
}

// The rows of a table may each have a scale of their own.
std::optional<Quantized> gathered(const Quantized& table, const Operation& gather) {
  const Value values = withOperand(gather, 0, table.values);
  if (table.isPerTensor()) return asScalars({values, table.scale, table.zeroPoint});
  const int64_t axis = gather.as<ops::Gather>()->axis;
  if (gather.operands().size() != 2 || !table.variesOnlyAlong({axis, axis + 1}))
    return std::nullopt;
  const auto follow = [&](Value parameter) {
    if (product(parameter.shape()) == 1) return reshape(parameter, {});
    return withOperand(gather, 0, withRank(parameter, table.values.rank()));
  };
  return Quantized{values, follow(table.scale), follow(table.zeroPoint)};
}

// move(Dequantize(x))  ->  Dequantize(move(x)), for a view or a Gather
Rewrite delayDequantize(Operation& root) {
  const bool isGather = root.as<ops::Gather>() != nullptr;
  if (!isGather && (!isView(root.op()) || root.as<ops::Broadcast>() != nullptr)) return noMatch();
  const std::optional<Quantized> x = matchDequantized(root.operand(0));
  if (!x || !isByte(x->values.element())) return noMatch();
  std::optional<Quantized> moved;
  if (isGather) {
    moved = gathered(*x, root);
  } else if (x->isPerTensor()) {
    moved = asScalars({withOperand(root, 0, x->values), x->scale, x->zeroPoint});
  } else if (const auto* transpose = root.as<ops::Transpose>()) {
    moved = x->transposed(transpose->perm);
  }
  return moved ? replaced(root, dequantize(*moved)) : noMatch();
}

// The integers that `floats` stands for, if that Quantize would give them back.
Value integersBehind(Value floats, const Operation& quantize) {
  // No integer times such a scale overflows or is subnormal.
  constexpr double kLeastScale = 1e-30;
  constexpr double kGreatestScale = 1e30;
  const std::optional<Quantized> x = matchDequantized(floats);
  if (!x || x->values.element() != quantize.result().element()) return {};
  const std::optional<double> scale = scalarValue(x->scale);
  const std::optional<double> zeroPoint = scalarValue(x->zeroPoint);
  const bool isOrdinary = scale && *scale >= kLeastScale && *scale <= kGreatestScale;
  const bool isSame = zeroPoint && scale == scalarValue(quantize.operand(1)) &&
                      zeroPoint == scalarValue(quantize.operand(2));
  return isOrdinary && isSame ? x->values : Value();
}

// Quantize(Dequantize(x))  ->  x, and Quantize(MaxPool(Dequantize(x)))  ->  MaxPool(x), if the two
// have one scale and one zero point
Rewrite cancelQuantization(Operation& root) {
  if (!root.is(Function::Quantize) || root.operand(0).rank() != root.result().rank())
    return noMatch();
  const Value floats = root.operand(0);
  const auto* pool = floats.definedBy<ops::Pool>();
  const bool pools = pool != nullptr && pool->kind == ops::Pooling::Max;
  const Value x = integersBehind(pools ? floats.producer().operand(0) : floats, root);
  if (!x) return noMatch();
  return replaced(root, pools ? withOperand(floats.producer(), 0, x) : x);
}

// Quantize(Concat(Dequantize(x), y))  ->  Concat(Quantize(Dequantize(x)), Quantize(y))
Rewrite quantizeBeforeConcat(Operation& root) {
  if (!root.is(Function::Quantize) || root.operand(0).definedBy<ops::Concat>() == nullptr ||
      root.operand(1).rank() > 0 || root.operand(2).rank() > 0)
    return noMatch();
  const Operation& concat = root.operand(0).producer();
  const auto wasQuantized = [](Value part) { return matchDequantized(part).has_value(); };
  if (std::none_of(concat.operands().begin(), concat.operands().end(), wasQuantized))
    return noMatch();
  if (std::string reason = otherUseOf(concat.result(), root); !reason.empty())
    return declined(std::move(reason));
  std::vector<Value> parts;
  for (const Value part : concat.operands()) parts.push_back(withOperand(root, 0, part));
  return replaced(root, root.graph().add(concat.op(), std::move(parts)));
}

// Empty if the operand suits the integer kernels.
std::string obstacleIn(const std::optional<Quantized>& x, std::string_view role, AxisRange axes) {
  if (!x) return fmt::format("{} not quantised", role);
  if (!isByte(x->values.element()))
    return fmt::format("{} {}, and not of 8 bits", role, nameOf(x->values.element()));
  if (!x->variesOnlyAlong(axes)) return fmt::format("{} scaled along an axis that it sums", role);
  return "";
}

// FullyConnected(Dequantize(a), Dequantize(b))  ->  IntegerProduct(a, b) * scales
Rewrite fuseQuantizedProduct(Operation& root) {
  const auto* op = root.as<ops::FullyConnected>();
  if (op == nullptr) return noMatch();
  std::optional<Quantized> a = matchDequantized(root.operand(0));
  std::optional<Quantized> b = matchDequantized(root.operand(1));
  if (!a && !b) return noMatch();
  if (a) a = a->transposed(op->permA);
  if (b) b = b->transposed(op->permB);
  if (root.operand(1).rank() > 2) return declined("its right operand is a batch of matrices");
  std::string reason = obstacleIn(a, "its input is", {0, root.operand(0).rank() - 1});
  if (reason.empty()) reason = obstacleIn(b, "its weights are", {1, 2});
  return reason.empty() ? replacedByRaw(root, quantizedProduct(*a, *b)) : declined(reason);
}

// Conv(Dequantize(x), Dequantize(weights))  ->  IntegerConv(x, weights) * scales
Rewrite fuseQuantizedConv(Operation& root) {
  const auto* op = root.as<ops::Conv>();
  if (op == nullptr) return noMatch();
  const std::optional<Quantized> x = matchDequantized(root.operand(0));
  const std::optional<Quantized> weights = matchDequantized(root.operand(1));
  if (!x && !weights) return noMatch();
  std::string reason = obstacleIn(x, "its input is", {0, 1});
  if (reason.empty()) reason = obstacleIn(weights, "its weights are", {0, 1});
  if (!reason.empty()) return declined(reason);
  return replacedByRaw(root, quantizedConv(*x, *weights, op->window, op->groups));
}

}  // namespace

std::vector<Rule> quantizationRules() {
  return {
      {"delay-dequantize", priority::kKeepQuantized, delayDequantize},
      {"quantize-before-concat", priority::kKeepQuantized, quantizeBeforeConcat},
      {"fuse-quantized-product", priority::kKeepQuantized, fuseQuantizedProduct},
      {"fuse-quantized-conv", priority::kKeepQuantized, fuseQuantizedConv},
      {"cancel-quantization", priority::kSimplify, cancelQuantization},
  };
}

}  // namespace mir
