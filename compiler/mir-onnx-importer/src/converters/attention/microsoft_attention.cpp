// The attention operators of com.microsoft, as onnxruntime's optimiser writes them.

#include "converters/attention/attention.h"
#include "converters/attention/rotary.h"
#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"

namespace mir::onnx {
namespace {

using enum Function;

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
  return logicalAnd(less(keys, pick(rows, 0, 0)), lessOrEqual(starts, keys));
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
    mask.allowOnly(lessOrEqual(offsets, scalarLike(offsets, 0)));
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
      parts.back() = withPast(pick(node.input(4), 0, std::ssize(parts) - 2), parts.back());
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
    parts.push_back(i > 0 ? withPast(node.optionalInput(5 + i), x) : x);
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
        gather(withPast(node.optionalInput(past), heads),
               coordinatesAlong(
                   broadcastTo(unsqueeze(source, 1), {q.extent(0), shared, slots.extent(0)}), 2),
               0);
    return select(unsqueeze(unsqueeze(isFilled, 1), 3), taken, scalarLike(taken, 0));
  };
  const Value keys = present(3, k);
  const Value values = present(4, v);
  const Value ahead = keyOffsets(q, keys, alongAxis(starts, 0, 4));
  Mask mask(q);
  if (node.flag("causal", true)) mask.allowOnly(lessOrEqual(ahead, scalarLike(ahead, 0)));
  mask.allowOnly(less(slots, alongAxis(ends, 0, 4)));
  const int64_t window = node.integer("local_window_size", -1);
  if (window >= 0) mask.allowOnly(less(dimValue(graph, -window), ahead));
  if (node.has(10)) mask.add(node.input(10));
  const ops::Attention op = {.scale = attentionScale(node, q), .zeroNaN = window >= 0};
  return {mergeHeads(attend(q, keys, values, op, mask.bias(), node.number("softcap", 0))), keys,
          values};
}

}  // namespace

std::vector<Converter> microsoftAttentionConverters() {
  return {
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
