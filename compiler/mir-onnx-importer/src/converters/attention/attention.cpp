// ONNX's own attention operators, and the parts that com.microsoft's share with them.

#include "converters/attention/attention.h"

#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/control_flow/loops.h"
#include "converters/families.h"
#include "shape_inference/constant_evaluation.h"
#include "translation/subgraphs.h"

namespace mir::onnx {
namespace {

using enum Function;

// The passes turn the repeated heads into indexing.
Value repeatKvHeads(Value q, Value heads) {
  return repeatInterleave(heads, 1, floorDiv(q.extent(1), heads.extent(1)));
}

// Q and K each take the root of the scale, so that a narrow float's product can't overflow.
Value rawScores(Value q, Value k, double scale) {
  const double root = std::sqrt(std::abs(scale));
  return fullyConnected(q * std::copysign(root, scale),
                        transposeMatrices(repeatKvHeads(q, k * root)));
}

// The inputs of Attention. The other operators here share the first three.
enum AttentionInput : uint8_t { kQuery, kKey, kValue, kMask, kPastKey, kPastValue, kKeyLengths };

Mask readMask(const Node& node, Value q, Value k) {
  Graph& graph = node.graph();
  Mask mask(q);
  if (node.has(kMask)) {
    Value given = withRank(node.input(kMask), 1);
    const bool isBool = given.element() == ElementType::Bool;
    // From opset 24, a mask that is too short doesn't broadcast, but excludes the last keys.
    if (node.version() >= 24) {
      given = padWithConstant(given, given.rank() - 1, 0, k.extent(2) - given.extent(-1),
                              scalarLike(given, isBool ? 0 : -HUGE_VAL));
    }
    if (isBool) {
      mask.allowOnly(given);
    } else {
      mask.add(cast(given, q.element()));
    }
  }
  Value start = dimValue(graph, node.has(kPastKey) ? node.input(kPastKey).extent(2) : 0);
  if (node.has(kKeyLengths)) {
    const Value lengths = alongAxis(node.input(kKeyLengths), 0, 4);
    mask.allowOnly(less(iota(graph, k.extent(2)), lengths));
    if (!node.has(kPastKey)) start = lengths - dimValue(graph, q.extent(2));
  }
  const Value offsets = keyOffsets(q, k, start);
  const int64_t left = node.integer("left_window_size", -1);
  const int64_t right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
  if (left >= 0) mask.allowOnly(lessOrEqual(dimValue(graph, -left), offsets));
  if (right > 0) mask.allowOnly(lessOrEqual(offsets, dimValue(graph, right)));
  if (right == 0) {
    // The comparison is made for each pair, and is much quicker in 32 bits.
    const Value queries = start + unsqueeze(iota(graph, q.extent(2)), 1);
    const Value last = minimum(queries, dimValue(graph, k.extent(2)));
    const Value limits = cast(maximum(last, dimValue(graph, -1)), ElementType::I32);
    mask.allowOnly(lessOrEqual(cast(iota(graph, k.extent(2)), ElementType::I32), limits));
  }
  return mask;
}

Results lowerAttention(const Node& node) {
  const bool isPacked = node.input(kQuery).rank() == 3;
  const auto heads = [&](size_t index, const char* count) {
    return isPacked ? splitHeads(node.input(index), node.integer(count))
                    : inputOfRank(node, index, 4);
  };
  const Value q = heads(kQuery, "q_num_heads");
  const Value k = withPast(node.optionalInput(kPastKey), heads(kKey, "kv_num_heads"));
  const Value v = withPast(node.optionalInput(kPastValue), heads(kValue, "kv_num_heads"));
  const Value bias = readMask(node, q, k).bias();
  const double scale = node.hasAttribute("scale") ? node.number("scale") : attentionScale(node, q);
  const double softcap = node.number("softcap", 0);
  // A query with no key to attend to gets zeros. Causality alone always leaves it one.
  const bool mayLackKeys =
      node.has(kMask) || node.has(kKeyLengths) || node.integer("left_window_size", -1) >= 0;

  const ElementType precision = node.elementType("softmax_precision", q.element());
  const bool wantsScores = node.wantsOutput(3);
  const bool hasUsualPrecision =
      precision == q.element() || precision == accumulatorOf(q.element());
  if (!wantsScores && hasUsualPrecision && v.element() == q.element() && scale != 0) {
    const Value y = attend(q, k, v, {.scale = scale, .zeroNaN = mayLackKeys}, bias, softcap);
    return {isPacked ? mergeHeads(y) : y, k, v};
  }

  // What the fused op can't do is spelled out.
  const Value raw = rawScores(q, k, scale);
  const Value capped = softcap > 0 ? apply(Tanh, {raw / softcap}) * softcap : raw;
  const Value biased = bias ? capped + requireBroadcastable(bias, capped.shape()) : capped;
  Value weights = cast(softmax(cast(biased, precision), 3), q.element());
  if (mayLackKeys) weights = select(apply(IsNaN, {weights}), scalarLike(weights, 0), weights);
  const Value y = fullyConnected(weights, repeatKvHeads(q, cast(v, q.element())));
  const std::array stages = {raw, capped, biased, weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode >= std::ssize(stages)) fail("qk_matmul_output_mode {} is unknown", mode);
  return {isPacked ? mergeHeads(y) : y, k, v, stages[mode]};
}

Value lowerFlexAttention(const Node& node) {
  const Value q = inputOfRank(node, kQuery, 4);
  const ElementType wide = node.elementType("softmax_precision", accumulatorOf(q.element()));
  const auto modified = [&](const char* name, Value x) {
    if (!node.hasAttribute(name)) return x;
    const Results results = lowerSubgraph(node, name, nullptr, {&x, 1});
    if (results.size() != 1) fail("{} must have one output", name);
    return cast(results[0], wide);
  };
  const Value scores =
      cast(rawScores(q, inputOfRank(node, kKey, 4), attentionScale(node, q)), wide);
  const Value weights = modified("prob_mod", softmax(modified("score_mod", scores), 3));
  return cast(fullyConnected(weights, repeatKvHeads(q, cast(inputOfRank(node, kValue, 4), wide))),
              q.element());
}

struct UpdateRule {
  bool decays = false;    // The memory fades by a gate.
  bool corrects = false;  // Only the memory's error for the key is written: the delta rule.
};

// A matrix for each head remembers which value went with which key.
Results lowerLinearAttention(const Node& node) {
  constexpr size_t kPastState = 3;
  constexpr size_t kDecay = 4;
  constexpr size_t kBeta = 5;
  const auto rule = choiceOf<UpdateRule>(node, "update_rule",
                                         {{"gated_delta", {.decays = true, .corrects = true}},
                                          {"gated", {.decays = true}},
                                          {"delta", {.corrects = true}},
                                          {"linear", {}}});
  const int64_t keyHeads = node.integer("kv_num_heads");
  const int64_t heads = node.integer("v_num_heads", 0) > 0 ? node.integer("v_num_heads") : keyHeads;
  const ElementType type = node.input(kQuery).element();
  const ElementType wide = accumulatorOf(type);
  // [length, batch, heads, 1, size]
  const auto rows = [&](size_t input, const Dim& count) {
    const Value x = splitHeads(cast(node.input(input), wide), count);
    return unsqueeze(moveAxis(x, 2, 0), 3);
  };
  const Dim headsPerKey = floorDiv(Dim(heads), keyHeads);
  const Value queries = repeatInterleave(rows(kQuery, node.integer("q_num_heads")), 2, headsPerKey);
  const Value k = repeatInterleave(rows(kKey, keyHeads), 2, headsPerKey);
  const Value v = rows(kValue, heads);
  const Value q = reshape(
      queries, {k.extent(0), k.extent(1), heads, floorDiv(queries.extent(2), heads), k.extent(4)});
  std::vector<Value> scanned = {q, k, v};
  if (rule.corrects) scanned.push_back(rows(kBeta, inputOfRank(node, kBeta, 3).extent(2)));
  if (rule.decays) scanned.push_back(apply(Exp, {rows(kDecay, heads)}));
  const Shape shape = {k.extent(1), heads, k.extent(4), v.extent(4)};
  const Value initial = node.has(kPastState) ? reshape(cast(node.input(kPastState), wide), shape)
                                             : filled(node.graph(), wide, shape, 0);

  const bool wantsEveryState = node.wantsOutput(2);
  const auto step = [&](BodyBuilder& /*body*/, std::span<const Value> states,
                        std::span<const Value> slices) {
    const Value query = slices[0];
    const Value key = slices[1];
    Value written = slices[2];
    Value memory = states[0];
    if (rule.decays) {
      const Value decay = slices.back();
      memory = memory * transposeMatrices(decay);
    }
    if (rule.corrects) {
      const Value beta = slices[3];
      written = beta * (written - fullyConnected(key, memory));
    }
    memory = memory + transposeMatrices(key) * written;
    Results next = {memory, fullyConnected(query, memory)};
    if (wantsEveryState) next.push_back(memory);
    return next;
  };
  const Results scans = buildScan(node, {initial}, scanned, step);
  const ElementType stateType = node.has(kPastState) ? node.input(kPastState).element() : type;
  const Value y = cast(flattenFrom(moveAxis(scans[1], 0, 1), 2) * attentionScale(node, k), type);
  const Value lastState = cast(scans[0], stateType);
  if (!wantsEveryState) return {y, lastState};
  return {y, lastState, cast(moveAxis(scans[2], 0, 1), stateType)};
}

}  // namespace

double attentionScale(const Node& node, Value q) {
  if (node.number("scale", 0) != 0) return node.number("scale");
  return 1 / std::sqrt(static_cast<double>(staticExtent(q.extent(-1), "the head size")));
}

Value splitHeads(Value x, const Dim& heads) {
  if (x.rank() != 3) fail("{} must have rank 3 to be split into heads", x.type().toString());
  return moveAxis(reshape(x, {x.extent(0), x.extent(1), heads, floorDiv(x.extent(2), heads)}), 2,
                  1);
}

Value mergeHeads(Value x) { return flattenFrom(moveAxis(x, 1, 2), 2); }

Value withPast(Value past, Value heads) { return past ? concat({past, heads}, 2) : heads; }

Value keyOffsets(Value q, Value k, Value start) {
  return iota(q.graph(), k.extent(2)) - (unsqueeze(iota(q.graph(), q.extent(2)), 1) + start);
}

Value attend(Value q, Value k, Value v, ops::Attention op, Value bias, double softcap) {
  std::vector<Value> operands = {q, repeatKvHeads(q, k), repeatKvHeads(q, v)};
  const ElementType type = q.element();
  Formula scores;
  int score = scores.operand(0, type);
  if (softcap > 0) {
    const int cap = scores.literal(Scalar::ofReal(softcap), type);
    score = scores.call(Tanh, std::array{scores.call(Div, std::array{score, cap})});
    score = scores.call(Mul, std::array{score, cap});
  }
  if (bias) {
    score = scores.call(Add, std::array{score, scores.operand(1, type)});
    operands.push_back(cast(bias, type));
  }
  if (bias || softcap > 0) op.scores = scores.endingAt(score);
  return q.graph().add(op, operands);
}

std::vector<Converter> attentionConverters() {
  return {
      {"Attention", 23, lowerAttention},
      {"FlexAttention", 1, lowerFlexAttention, "ai.onnx.preview"},
      {"LinearAttention", 27, lowerLinearAttention},
  };
}

}  // namespace mir::onnx
