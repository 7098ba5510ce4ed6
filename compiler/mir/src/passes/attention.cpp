// Attention, recognised after its scale, transposes and mask have folded into the first product.
// That is why one rule serves every exporter's spelling.

#include <algorithm>

#include "mir/support/format.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

// Attention's operands. Those of its mask follow.
constexpr size_t kQueries = 0;
constexpr size_t kKeys = 1;
constexpr size_t kValues = 2;

// Whether `value` is Select(IsNaN(p), 0, p), which by now is one region.
bool isNaNGuard(Value value) {
  const auto* region = value.definedBy<ops::Elementwise>();
  if (region == nullptr || value.producer().operands().size() != 1) return false;
  const Value weights = value.producer().operand(0);
  if (!isFloat(weights.element())) return false;
  Formula guard;
  const int p = guard.operand(0, weights.element());
  const int isNaN = guard.call(Function::IsNaN, std::array{p});
  const int zero = guard.literal(Scalar::ofReal(0), weights.element());
  const int result = guard.call(Function::Select, std::array{isNaN, zero, p});
  return region->formula == guard.endingAt(result);
}

// The epilogue of `scores` in the type of its queries. A 16-bit model may widen its scores just for
// the softmax, which Attention computes widely anyway.
std::optional<Formula> narrowScores(Value scores) {
  const Formula& epilogue = scores.definedBy<ops::FullyConnected>()->epilogue;
  const ElementType type = scores.producer().operand(0).element();
  if (scores.element() == type) return epilogue;
  if (epilogue.empty() || scores.element() != accumulatorOf(type)) return std::nullopt;
  const Instruction& last = epilogue.instructions().back();
  if (last.kind != Instruction::Kind::Call || last.function != Function::Cast) return std::nullopt;
  const int beforeCast = last.argumentSlots[0];
  if (epilogue.instructions()[beforeCast].type != type) return std::nullopt;
  return epilogue.endingAt(beforeCast);
}

// What `product` does after multiplying, done to `raw` by separate operations.
Value finishLike(const Operation& product, Value raw) {
  const ops::FullyConnected& op = *product.as<ops::FullyConnected>();
  const Value result = transpose(scaled(raw, op.scale), op.permResult);
  if (op.epilogue.empty()) return result;
  std::vector<Value> operands = {result};
  operands.insert(operands.end(), product.operands().begin() + 2, product.operands().end());
  return product.graph().add(ops::Elementwise{op.epilogue}, std::move(operands));
}

// FullyConnected(Softmax(FullyConnected(q, k')), v)  ->  Attention(q, k, v)
Rewrite fuseAttention(Operation& root) {
  const auto* second = root.as<ops::FullyConnected>();
  if (second == nullptr) return noMatch();
  // A NaN guard or a Cast may stand between the softmax and the second product.
  const Value left = root.operand(0);
  const bool isGuarded = isNaNGuard(left);
  const bool isNarrowed = left.definedBy<ops::Cast>() != nullptr;
  const Value weights = isGuarded || isNarrowed ? left.producer().operand(0) : left;
  const auto* softmax = weights.definedBy<ops::Softmax>();
  if (softmax == nullptr || softmax->log) return noMatch();
  const Value scores = weights.producer().operand(0);
  const auto* first = scores.definedBy<ops::FullyConnected>();
  if (first == nullptr)
    return declined(
        fmt::format("the input of {} is not a product with an epilogue", nameInModel(weights)));

  if (softmax->axis != weights.rank() - 1 || !second->permA.empty() || !first->permResult.empty()) {
    return declined(fmt::format("{} does not normalise over the keys", nameInModel(weights)));
  }
  if (std::count(root.operands().begin(), root.operands().end(), left) > 1) return noMatch();
  if (std::string why = otherUseOf(left, root); !why.empty()) return declined(why);
  if (std::string why = otherUseOf(scores, weights.producer()); !why.empty()) return declined(why);
  if (weights != left) {
    if (std::string why = otherUseOf(weights, left.producer()); !why.empty()) return declined(why);
  }
  std::vector<Value> operands = scores.producer().operands();
  const ElementType type = left.element();
  const std::optional<Formula> formula = narrowScores(scores);
  if (!formula || operands[kQueries].element() != type)
    return declined("the scores are converted to another type");
  if (second->scale != 1 && accumulatorOf(type) != type) {
    return declined("the second product's scale must be applied before rounding");
  }

  operands[kQueries] = transpose(operands[kQueries], first->permA);
  operands[kKeys] = transposeMatrices(transpose(operands[kKeys], first->permB));
  operands.insert(operands.begin() + kValues, transpose(root.operand(1), second->permB));
  const ops::Attention attention = {
      .scale = first->scale, .scores = *formula, .zeroNaN = isGuarded};
  return replaced(root, finishLike(root, root.graph().add(attention, std::move(operands))));
}

// [..., heads, T, D]  ->  [..., groups, repeats, T, D]
Shape withHeadsSplit(Shape shape, const Dim& groups, const Dim& repeats) {
  shape[shape.size() - 3] = repeats;
  shape.insert(shape.end() - 3, groups);
  return shape;
}

// `repeated` as [..., groups, repeats, T, D], if it was made by merging those two axes of a
// Broadcast.
Value behindHeadRepeat(Value repeated) {
  const Value merged =
      repeated.definedBy<ops::Broadcast>() != nullptr ? repeated.producer().operand(0) : repeated;
  if (merged.rank() < 3 || merged.definedBy<ops::Reshape>() == nullptr ||
      merged.extent(-3) != repeated.extent(-3))
    return {};
  const Value expanded = merged.producer().operand(0);
  if (expanded.definedBy<ops::Broadcast>() == nullptr || expanded.rank() != merged.rank() + 1)
    return {};
  const Dim& groups = expanded.extent(-4);
  const Dim& repeats = expanded.extent(-3);
  if (withHeadsSplit(merged.shape(), groups, repeats) != expanded.shape()) return {};
  return broadcastTo(expanded, withHeadsSplit(repeated.shape(), groups, repeats));
}

// Attention(q, repeat(k), repeat(v))  ->  Attention with the heads as [groups, repeats], along
// which k and v broadcast. Otherwise every decoding step would copy the whole cache.
Rewrite groupQueries(Operation& root) {
  if (root.as<ops::Attention>() == nullptr) return noMatch();
  const Value keys = behindHeadRepeat(root.operand(kKeys));
  const Value values = behindHeadRepeat(root.operand(kValues));
  if (!keys || !values || keys.extent(-4) != values.extent(-4) ||
      keys.extent(-3) != values.extent(-3))
    return noMatch();
  const Dim& groups = keys.extent(-4);
  const Dim& repeats = keys.extent(-3);

  std::vector<Value> operands = root.operands();
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value operand = operands[i];
    if (i == kKeys || i == kValues || operand.rank() < 3) continue;
    const Dim& heads = operand.extent(-3);
    if (heads == 1) {
      operands[i] = reshape(operand, withHeadsSplit(operand.shape(), 1, 1));
    } else if (heads == groups * repeats) {
      operands[i] = reshape(operand, withHeadsSplit(operand.shape(), groups, repeats));
    } else {
      return noMatch();
    }
  }
  operands[kKeys] = keys;
  operands[kValues] = values;
  return replaced(root,
                  reshape(root.graph().add(root.op(), std::move(operands)), root.result().shape()));
}

}  // namespace

std::vector<Rule> attentionRules() {
  return {
      {"fuse-attention", priority::kFuseLayer, fuseAttention},
      {"group-queries", priority::kFuseLayer, groupQueries},
  };
}

}  // namespace mir
