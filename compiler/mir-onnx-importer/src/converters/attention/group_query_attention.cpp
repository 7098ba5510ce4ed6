// GroupQueryAttention of com.microsoft, as onnxruntime-genai's builder writes it for decoders.

#include "converters/attention/attention.h"
#include "converters/attention/rotary.h"
#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"

namespace mir::onnx {
namespace {

// A first prompt counts on from the first of the positions, in every row.
Value givenPositions(Value given, const Dim& newLength, const Dim& total) {
  Graph& graph = given.graph();
  const Value counted = pick(pick(given, 0, 0), 0, 0) + iota(graph, newLength);
  return select(equal(dimValue(graph, total), dimValue(graph, newLength)), counted, given);
}

// A bias covers the tokens so far, and the cache may have room for more, which is masked.
Value fittedToCache(Value bias, const Dim& total, const Dim& room) {
  if (bias.rank() == 0 || bias.extent(-1) == 1 || bias.extent(-1) == room) return bias;
  bias.graph().require({total, Requirement::Relation::AtMost, bias.extent(-1),
                        "the attention bias must cover the total sequence length"});
  const int64_t axis = bias.rank() - 1;
  return padWithConstant(slice(bias, axis, 0, total), axis, 0, room - total, scalarLike(bias, 0));
}

// A sink is a score for each head that takes its share of the softmax and adds nothing to the
// result. So it is the bias of one more key, which is zero, as its value is.
Value attendWithSinks(Value q, Value k, Value v, const ops::Attention& op, Value bias, Value sinks,
                      double softcap) {
  const auto withZeros = [](Value heads) {
    return padWithConstant(heads, 2, 0, 1, scalarLike(heads, 0));
  };
  const auto columns = [&](Value x, const Dim& count) {
    return broadcastTo(x, {q.extent(0), q.extent(1), q.extent(2), count});
  };
  const Value extended = concat({columns(bias, k.extent(2)), columns(sinks, 1)}, 3);
  return attend(q, withZeros(k), withZeros(v), op, extended, softcap);
}

// The cache holds each row's tokens from its start, and may be longer than they need.
Results lowerGroupQueryAttention(const Node& node) {
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kPastKey,
    kPastValue,
    kLastKeyPositions,
    kTotalLength,
    kCosines,
    kSines,
    kPositions,
    kAttentionBias,
    kHeadSinks
  };
  Graph& graph = node.graph();
  refuseFlags(node, {"sliding_window_cache"});
  for (const char* quantisation : {"k_quant_type", "v_quant_type"})
    choiceOf(node, quantisation, {"NONE"});
  const int64_t count = node.integer("num_heads");
  const int64_t kvHeads = node.integer("kv_num_heads");
  // Without keys, the first input holds the heads of all three.
  const bool isPacked = !node.has(kKey);
  const Value all = splitHeads(node.input(kQuery), isPacked ? Dim(kvHeads) * 2 + count : count);
  Value q = slice(all, 1, 0, count);
  Value k = isPacked ? slice(all, 1, count, kvHeads) : splitHeads(node.input(kKey), kvHeads);
  const Value v = isPacked ? slice(all, 1, Dim(count) + kvHeads, kvHeads)
                           : splitHeads(node.input(kValue), kvHeads);
  const Dim& newLength = q.extent(2);
  const Dim total = node.extents(kTotalLength).at(0);
  const Value ends =
      reshape(cast(node.input(kLastKeyPositions), ElementType::I64), {q.extent(0), 1}) + 1;
  const Value starts = apply(Function::Relu, {ends - dimValue(graph, newLength)});
  // The tables may be given even if they are not to be used.
  for (const size_t table : {kCosines, kSines}) node.optionalInput(table);
  if (node.flag("do_rotary")) {
    const Value positions = node.has(kPositions)
                                ? givenPositions(inputOfRank(node, kPositions, 2), newLength, total)
                                : starts + iota(graph, newLength);
    const Rotation rotation = {.cosine = gather(inputOfRank(node, kCosines, 2), {positions}, 0),
                               .sine = gather(inputOfRank(node, kSines, 2), {positions}, 0),
                               .rotaryDim = node.input(kCosines).extent(1) * 2,
                               .isInterleaved = node.flag("rotary_interleaved")};
    q = rotate(q, 1, rotation);
    k = rotate(k, 1, rotation);
  }

  const Dim pastLength = node.has(kPastKey) ? inputOfRank(node, kPastKey, 4).extent(2) : 0;
  const Value slots = iota(graph, max(total, pastLength));
  if (node.has(kPastKey)) {
    graph.require({total, Requirement::Relation::AtMost, pastLength + newLength,
                   "the cache must hold all the tokens before the new ones"});
  }
  const auto present = [&](size_t past, Value heads) {
    const Value earlier = node.has(past) ? node.input(past) : slice(heads, 2, 0, 0);
    return graph.add(ops::UpdateCache{slots.extent(0)}, {earlier, heads, squeeze(starts, 1)});
  };
  const Value keys = present(kPastKey, k);
  const Value values = present(kPastValue, v);

  const Value ahead = keyOffsets(q, keys, alongAxis(starts, 0, 4));
  Mask mask(q);
  if (node.flag("causal", true)) mask.allowOnly(lessOrEqual(ahead, scalarLike(ahead, 0)));
  mask.allowOnly(less(slots, alongAxis(ends, 0, 4)));
  const int64_t window = node.integer("local_window_size", -1);
  if (window >= 0) mask.allowOnly(less(dimValue(graph, -window), ahead));
  if (node.has(kAttentionBias))
    mask.add(fittedToCache(node.input(kAttentionBias), total, slots.extent(0)));
  const ops::Attention op = {.scale = attentionScale(node, q), .zeroNaN = window >= 0};
  Value sinks = node.integer("smooth_softmax", 0) == 1 ? scalarLike(q, 0) : Value();
  if (node.has(kHeadSinks)) sinks = alongAxis(inputOfRank(node, kHeadSinks, 1), 1, 4);
  const double softcap = node.number("softcap", 0);
  const Value y = sinks ? attendWithSinks(q, keys, values, op, mask.bias(), sinks, softcap)
                        : attend(q, keys, values, op, mask.bias(), softcap);
  return {mergeHeads(y), keys, values};
}

}  // namespace

std::vector<Converter> groupQueryAttentionConverters() {
  return {
      microsoft("GroupQueryAttention", lowerGroupQueryAttention,
                {"causal", "do_rotary", "k_norm_epsilon", "k_quant_type", "kv_cache_bit_width",
                 "kv_num_heads", "local_window_size", "num_heads", "q_norm_epsilon",
                 "qk_norm_epsilon", "qk_output", "rotary_interleaved", "scale",
                 "sliding_window_cache", "smooth_softmax", "softcap", "v_quant_type"}),
  };
}

}  // namespace mir::onnx
