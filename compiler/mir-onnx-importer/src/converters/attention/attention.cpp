#include <cmath>

#include "converters/converters.h"
#include "translation/subgraphs.h"

namespace mir::onnx {
namespace {

using enum Function;

// The passes turn the repeated heads into indexing.
Value sharedBy(Value q, Value heads) {
  return repeatEach(heads, 1, floorDiv(q.extent(1), heads.extent(1)));
}

Value mergeHeads(Value x) { return flattenFrom(moveAxis(x, 1, 2), 2); }

Value appended(Value past, Value heads) { return past ? concat({past, heads}, 2) : heads; }

// What may be attended to, and what is added to the scores.
class Mask {
 public:
  explicit Mask(Value like) : like_(like) {}

  void allowOnly(Value allowed) { allowed_ = allowed_ ? both(allowed_, allowed) : allowed; }
  void add(Value bias) { bias_ = bias_ ? bias_ + bias : bias; }

  /// Null if it changes nothing.
  Value bias() const {
    if (!allowed_) return bias_;
    return select(allowed_, bias_ ? bias_ : scalarLike(like_, 0), scalarLike(like_, -HUGE_VAL));
  }

 private:
  Value like_;
  Value allowed_;
  Value bias_;
};

// [queries, keys]: how far each key lies after each query, if the first query is at `start`.
Value keyOffsets(Value q, Value k, Value start) {
  return iota(q.graph(), k.extent(2)) - (unsqueeze(iota(q.graph(), q.extent(2)), 1) + start);
}

Value attend(Value q, Value k, Value v, ops::Attention op, Value bias, double softcap = 0) {
  std::vector<Value> operands = {q, sharedBy(q, k), sharedBy(q, v)};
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

// Q and K each take the root of the scale, so that a narrow float's product can't overflow.
Value rawScores(Value q, Value k, double scale) {
  const double root = std::sqrt(std::abs(scale));
  return fullyConnected(q * std::copysign(root, scale), transposeMatrices(sharedBy(q, k * root)));
}

Mask readMask(const Node& node, Value q, Value k) {
  Graph& graph = node.graph();
  Mask mask(q);
  if (node.has(3)) {
    Value given = withRank(node.input(3), 1);
    const bool isBool = given.element() == ElementType::Bool;
    // From opset 24, a mask that is too short doesn't broadcast, but excludes the last keys.
    if (node.version() >= 24) {
      given = padWithConstant(given, given.rank() - 1, 0, k.extent(2) - given.extent(-1),
                              scalarLike(given, isBool ? 0 : -HUGE_VAL));
    }
    isBool ? mask.allowOnly(given) : mask.add(cast(given, q.element()));
  }
  Value start = dimValue(graph, node.has(4) ? node.input(4).extent(2) : 0);
  if (node.has(6)) {
    const Value lengths = alongAxis(node.input(6), 0, 4);
    mask.allowOnly(less(iota(graph, k.extent(2)), lengths));
    if (!node.has(4)) start = lengths - dimValue(graph, q.extent(2));
  }
  const Value offsets = keyOffsets(q, k, start);
  const int64_t left = node.integer("left_window_size", -1);
  const int64_t right = node.flag("is_causal") ? 0 : node.integer("right_window_size", -1);
  if (left >= 0) mask.allowOnly(atMost(dimValue(graph, -left), offsets));
  if (right >= 0) mask.allowOnly(atMost(offsets, dimValue(graph, right)));
  return mask;
}

Results lowerAttention(const Node& node) {
  const bool isPacked = node.input(0).rank() == 3;
  const auto heads = [&](size_t index, const char* count) {
    return isPacked ? splitHeads(node.input(index), node.integer(count))
                    : inputOfRank(node, index, 4);
  };
  const Value q = heads(0, "q_num_heads");
  const Value k = appended(node.optionalInput(4), heads(1, "kv_num_heads"));
  const Value v = appended(node.optionalInput(5), heads(2, "kv_num_heads"));
  const Value bias = readMask(node, q, k).bias();
  const double scale = node.hasAttribute("scale") ? node.number("scale") : attentionScale(node, q);
  const double softcap = node.number("softcap", 0);
  // A query with no key to attend to gets zeros. Causality alone always leaves it one.
  const bool mayLackKeys = node.has(3) || node.has(6) || node.integer("left_window_size", -1) >= 0;

  const ElementType precision = node.elementType("softmax_precision", q.element());
  if (!node.wantsOutput(3) && v.element() == q.element() && scale != 0 &&
      (precision == q.element() || precision == accumulatorOf(q.element()))) {
    const Value y = attend(q, k, v, {.scale = scale, .zeroNaN = mayLackKeys}, bias, softcap);
    return {isPacked ? mergeHeads(y) : y, k, v};
  }
  const Value raw = rawScores(q, k, scale);
  const Value capped = softcap > 0 ? apply(Tanh, {raw / softcap}) * softcap : raw;
  const Value biased = bias ? capped + fitting(bias, capped.shape()) : capped;
  Value weights = cast(softmax(cast(biased, precision), 3), q.element());
  if (mayLackKeys) weights = select(apply(IsNaN, {weights}), scalarLike(weights, 0), weights);
  const Value y = fullyConnected(weights, sharedBy(q, cast(v, q.element())));
  const std::array stages = {raw, capped, biased, weights};
  const int64_t mode = node.integer("qk_matmul_output_mode", 0);
  if (mode < 0 || mode >= std::ssize(stages)) fail("qk_matmul_output_mode {} is unknown", mode);
  return {isPacked ? mergeHeads(y) : y, k, v, stages[mode]};
}

Value lowerFlexAttention(const Node& node) {
  const Value q = inputOfRank(node, 0, 4);
  const ElementType wide = node.elementType("softmax_precision", accumulatorOf(q.element()));
  const auto modified = [&](const char* name, Value x) {
    if (!node.hasAttribute(name)) return x;
    const Results results = lowerSubgraph(node, name, nullptr, {&x, 1});
    if (results.size() != 1) fail("{} must have one output", name);
    return cast(results[0], wide);
  };
  const Value scores = cast(rawScores(q, inputOfRank(node, 1, 4), attentionScale(node, q)), wide);
  const Value weights = modified("prob_mod", softmax(modified("score_mod", scores), 3));
  return cast(fullyConnected(weights, sharedBy(q, cast(inputOfRank(node, 2, 4), wide))),
              q.element());
}

// onnxruntime's masks: the length of each row, the ends and then the starts of the rows, or a flag
// for each key or for each query and key.
Value paddingFlags(Value given, Value k) {
  if (given.rank() == 2 || given.rank() == 3) {
    const Value flags = less(scalarLike(given, 0), given);
    return unsqueeze(given.rank() == 2 ? unsqueeze(flags, 1) : flags, 1);
  }
  if (given.rank() != 1) fail("a mask of type {} is not supported", given.type().toString());
  const Dim& batch = k.extent(0);
  const Dim parts = given.extent(0) == batch ? 1 : floorDiv(given.extent(0), batch);
  given.graph().require({parts, Requirement::Relation::AtMost, 2,
                         "a mask of rank 1 must have one or two entries for each row"});
  const Value rows = reshape(cast(given, ElementType::I64), {parts, batch, 1, 1, 1});
  const Value keys = iota(k.graph(), k.extent(2));
  const Value starts = pick(rows, 0, parts - 1) * extentLike(keys, parts - 1);
  return both(less(keys, pick(rows, 0, 0)), atMost(starts, keys));
}

// The part that com.microsoft's Attention and MultiHeadAttention share.
Value attendAsOnnxRuntime(const Node& node, Value q, Value k, Value v, size_t paddingInput) {
  Mask mask(q);
  if (node.has(paddingInput)) {
    mask.add(select(paddingFlags(node.input(paddingInput), k), scalarLike(q, 0),
                    scalarLike(q, node.number("mask_filter_value", -10000))));
  }
  if (node.has(5)) mask.add(node.input(5));
  if (node.flag("unidirectional")) {
    const Value offsets =
        keyOffsets(q, k, dimValue(node.graph(), max(k.extent(2) - q.extent(2), 0)));
    mask.allowOnly(atMost(offsets, scalarLike(offsets, 0)));
  }
  return mergeHeads(attend(q, k, v, {.scale = attentionScale(node, q)}, mask.bias()));
}

Results lowerProjectedAttention(const Node& node) {
  refuseFlags(node, {"do_rotary", "past_present_share_buffer"});
  Value all = fullyConnected(inputOfRank(node, 0, 3), inputOfRank(node, 1, 2));
  if (node.has(2)) all = all + node.input(2);
  Shape sizes = asDims(node.integers("qkv_hidden_sizes", Extents()));
  if (sizes.empty()) sizes.assign(3, floorDiv(all.extent(2), 3));
  if (sizes.size() != 3) fail("qkv_hidden_sizes must have three entries");
  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim& size : sizes) {
    parts.push_back(splitHeads(slice(all, 2, start, size), node.integer("num_heads")));
    start = start + size;
    if (node.has(4) && parts.size() > 1)
      parts.back() = appended(pick(node.input(4), 0, std::ssize(parts) - 2), parts.back());
  }
  const Value y = attendAsOnnxRuntime(node, parts[0], parts[1], parts[2], 3);
  return {y, node.wantsOutput(1) ? stack({parts[1], parts[2]}, 0) : Value()};
}

Results lowerMultiHeadAttention(const Node& node) {
  const Dim count = node.integer("num_heads");
  // Q, K and V, or only K and V, may come packed as [batch, length, heads, which, size].
  const size_t packed = node.input(0).rank() == 5 ? 0 : node.input(1).rank() == 5 ? 1 : 3;
  std::vector<Value> parts;
  Dim start = 0;
  for (size_t i = 0; i < 3; ++i) {
    Value x = i < packed
                  ? node.input(i)
                  : flattenFrom(pick(node.input(packed), 3, static_cast<int64_t>(i - packed)), 2);
    // Keys and values that already have heads also have their bias.
    if (x.rank() != 4) {
      if (node.has(3)) x = x + slice(node.input(3), 0, start, x.extent(-1));
      start = start + x.extent(-1);
      x = splitHeads(x, count);
    }
    parts.push_back(i > 0 ? appended(node.optionalInput(5 + i), x) : x);
  }
  return {attendAsOnnxRuntime(node, parts[0], parts[1], parts[2], 4), parts[1], parts[2]};
}

// A first prompt counts on from the first of the positions, in every row.
Value givenPositions(Value given, const Dim& fresh, const Dim& total) {
  Graph& graph = given.graph();
  const Value counted = pick(pick(given, 0, 0), 0, 0) + iota(graph, fresh);
  return select(equal(dimValue(graph, total), dimValue(graph, fresh)), counted, given);
}

// The cache holds each row's tokens from its start, and may be longer than they need.
Results lowerGroupQueryAttention(const Node& node) {
  Graph& graph = node.graph();
  refuseFlags(node, {"smooth_softmax", "sliding_window_cache"});
  for (const char* quantisation : {"k_quant_type", "v_quant_type"})
    choiceOf(node, quantisation, {"NONE"});
  const int64_t count = node.integer("num_heads");
  const int64_t shared = node.integer("kv_num_heads");
  const Value all = splitHeads(node.input(0), node.has(1) ? count : Dim(shared) * 2 + count);
  Value q = slice(all, 1, 0, count);
  Value k = node.has(1) ? splitHeads(node.input(1), shared) : slice(all, 1, count, shared);
  const Value v =
      node.has(1) ? splitHeads(node.input(2), shared) : slice(all, 1, Dim(count) + shared, shared);
  const Dim& fresh = q.extent(2);
  const Dim total = node.extents(6).at(0);
  const Value ends = reshape(cast(node.input(5), ElementType::I64), {q.extent(0), 1}) + 1;
  const Value starts = apply(Relu, {ends - dimValue(graph, fresh)});
  // The tables may be given even if they are not to be used.
  for (const size_t table : {7, 8}) node.optionalInput(table);
  if (node.flag("do_rotary")) {
    const Value positions = node.has(9) ? givenPositions(inputOfRank(node, 9, 2), fresh, total)
                                        : starts + iota(graph, fresh);
    const Rotation rotation = {gather(inputOfRank(node, 7, 2), {positions}, 0),
                               gather(inputOfRank(node, 8, 2), {positions}, 0),
                               node.input(7).extent(1) * 2, node.flag("rotary_interleaved")};
    q = rotate(q, 1, rotation);
    k = rotate(k, 1, rotation);
  }

  const Dim held = node.has(3) ? inputOfRank(node, 3, 4).extent(2) : 0;
  const Value slots = iota(graph, max(total, held));
  const Value offsets = slots - starts;
  const Value isFilled = less(offsets, dimValue(graph, fresh));
  const Value source = select(less(slots, starts), slots,
                              minimum(offsets, dimValue(graph, fresh - 1)) + dimValue(graph, held));
  const auto present = [&](size_t past, Value heads) {
    const Value taken =
        gather(appended(node.optionalInput(past), heads),
               coordinatesAlong(
                   broadcastTo(unsqueeze(source, 1), {q.extent(0), shared, slots.extent(0)}), 2),
               0);
    return select(unsqueeze(unsqueeze(isFilled, 1), 3), taken, scalarLike(taken, 0));
  };
  const Value keys = present(3, k);
  const Value values = present(4, v);
  const Value ahead = keyOffsets(q, keys, alongAxis(starts, 0, 4));
  Mask mask(q);
  if (node.flag("causal", true)) mask.allowOnly(atMost(ahead, scalarLike(ahead, 0)));
  mask.allowOnly(less(slots, alongAxis(ends, 0, 4)));
  const int64_t window = node.integer("local_window_size", -1);
  if (window >= 0) mask.allowOnly(less(dimValue(graph, -window), ahead));
  if (node.has(10)) mask.add(node.input(10));
  const ops::Attention op = {.scale = attentionScale(node, q), .zeroNaN = window >= 0};
  return {mergeHeads(attend(q, keys, values, op, mask.bias(), node.number("softcap", 0))), keys,
          values};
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

std::vector<Converter> attentionConverters() {
  return {
      {"Attention", 23, lowerAttention},
      {"FlexAttention", 1, lowerFlexAttention, "ai.onnx.preview"},
      microsoft("Attention", lowerProjectedAttention,
                {"do_rotary", "mask_filter_value", "num_heads", "past_present_share_buffer",
                 "qkv_hidden_sizes", "rotary_embedding_dim", "scale", "unidirectional"}),
      microsoft("GroupQueryAttention", lowerGroupQueryAttention,
                {"causal", "do_rotary", "k_norm_epsilon", "k_quant_type", "kv_cache_bit_width",
                 "kv_num_heads", "local_window_size", "num_heads", "q_norm_epsilon",
                 "qk_norm_epsilon", "qk_output", "rotary_interleaved", "scale",
                 "sliding_window_cache", "smooth_softmax", "softcap", "v_quant_type"}),
      microsoft("MultiHeadAttention", lowerMultiHeadAttention,
                {"mask_filter_value", "num_heads", "scale", "unidirectional"}),
  };
}

}  // namespace mir::onnx
