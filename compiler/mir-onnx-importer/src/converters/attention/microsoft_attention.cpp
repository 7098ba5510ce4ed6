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
  constexpr size_t kAttentionBias = 5;
  Mask mask(q);
  if (node.has(paddingInput)) {
    mask.add(select(paddingFlags(node.input(paddingInput), k), scalarLike(q, 0),
                    scalarLike(q, node.number("mask_filter_value", -10000))));
  }
  if (node.has(kAttentionBias)) mask.add(node.input(kAttentionBias));
  if (node.flag("unidirectional")) {
    const Dim firstQuery = max(k.extent(2) - q.extent(2), 0);
    const Value offsets = keyOffsets(q, k, dimValue(node.graph(), firstQuery));
    mask.allowOnly(lessOrEqual(offsets, scalarLike(offsets, 0)));
  }
  return mergeHeads(attend(q, k, v, {.scale = attentionScale(node, q)}, mask.bias()));
}

Results lowerProjectedAttention(const Node& node) {
  enum Input : uint8_t { kInput, kWeights, kBias, kPaddingMask, kPast };
  refuseFlags(node, {"do_rotary", "past_present_share_buffer"});
  Value all = fullyConnected(inputOfRank(node, kInput, 3), inputOfRank(node, kWeights, 2));
  if (node.has(kBias)) all = all + node.input(kBias);
  Shape sizes = asDims(node.integers("qkv_hidden_sizes", Extents()));
  if (sizes.empty()) sizes.assign(3, floorDiv(all.extent(2), 3));
  if (sizes.size() != 3) fail("qkv_hidden_sizes must have three entries");
  const auto heads = [&](const Dim& start, const Dim& size) {
    return splitHeads(slice(all, 2, start, size), node.integer("num_heads"));
  };
  // The past keys and the past values are stacked.
  const auto past = [&](int64_t which) {
    return node.has(kPast) ? pick(node.input(kPast), 0, which) : Value();
  };
  const Value q = heads(0, sizes[0]);
  Value k = heads(sizes[0], sizes[1]);
  k = withPast(past(0), k);
  Value v = heads(sizes[0] + sizes[1], sizes[2]);
  v = withPast(past(1), v);
  const Value y = attendAsOnnxRuntime(node, q, k, v, kPaddingMask);
  return {y, node.wantsOutput(1) ? stack({k, v}, 0) : Value()};
}

// Q, K and V, or only K and V, may come packed as [batch, length, heads, which, size].
// `which` is 0, 1 or 2 for Q, K or V.
Value unpackedInput(const Node& node, size_t which) {
  constexpr int64_t kPackedRank = 5;
  const auto unpack = [&](size_t packed) {
    return flattenFrom(pick(node.input(packed), 3, static_cast<int64_t>(which - packed)), 2);
  };
  if (node.input(0).rank() == kPackedRank) return unpack(0);
  if (node.input(1).rank() == kPackedRank && which > 0) return unpack(1);
  return node.input(which);
}

Results lowerMultiHeadAttention(const Node& node) {
  enum Input : uint8_t {
    kQuery,
    kKey,
    kValue,
    kBias,
    kPaddingMask,
    kAttentionBias,
    kPastKey,
    kPastValue
  };
  const Dim count = node.integer("num_heads");
  std::vector<Value> parts;
  Dim biasStart = 0;
  for (const Input input : {kQuery, kKey, kValue}) {
    Value x = unpackedInput(node, input);
    // Keys and values that already have heads also have their bias.
    if (x.rank() != 4) {
      if (node.has(kBias)) x = x + slice(node.input(kBias), 0, biasStart, x.extent(-1));
      biasStart = biasStart + x.extent(-1);
      x = splitHeads(x, count);
    }
    if (input == kKey) x = withPast(node.optionalInput(kPastKey), x);
    if (input == kValue) x = withPast(node.optionalInput(kPastValue), x);
    parts.push_back(x);
  }
  const Value y =
      attendAsOnnxRuntime(node, parts[kQuery], parts[kKey], parts[kValue], kPaddingMask);
  return {y, parts[kKey], parts[kValue]};
}

// A first prompt counts on from the first of the positions, in every row.
Value givenPositions(Value given, const Dim& newLength, const Dim& total) {
  Graph& graph = given.graph();
  const Value counted = pick(pick(given, 0, 0), 0, 0) + iota(graph, newLength);
  return select(equal(dimValue(graph, total), dimValue(graph, newLength)), counted, given);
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
    kAttentionBias
  };
  Graph& graph = node.graph();
  refuseFlags(node, {"smooth_softmax", "sliding_window_cache"});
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
  const Value starts = apply(Relu, {ends - dimValue(graph, newLength)});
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
  const Value offsets = slots - starts;
  const Value isFilled = less(offsets, dimValue(graph, newLength));
  const Value source =
      select(less(slots, starts), slots,
             minimum(offsets, dimValue(graph, newLength - 1)) + dimValue(graph, pastLength));
  const auto present = [&](size_t past, Value heads) {
    const Shape shape = {q.extent(0), kvHeads, slots.extent(0)};
    const std::vector<Value> coordinates =
        coordinatesAlong(broadcastTo(unsqueeze(source, 1), shape), 2);
    const Value taken = gather(withPast(node.optionalInput(past), heads), coordinates, 0);
    return select(unsqueeze(unsqueeze(isFilled, 1), 3), taken, scalarLike(taken, 0));
  };
  const Value keys = present(kPastKey, k);
  const Value values = present(kPastValue, v);

  const Value ahead = keyOffsets(q, keys, alongAxis(starts, 0, 4));
  Mask mask(q);
  if (node.flag("causal", true)) mask.allowOnly(lessOrEqual(ahead, scalarLike(ahead, 0)));
  mask.allowOnly(less(slots, alongAxis(ends, 0, 4)));
  const int64_t window = node.integer("local_window_size", -1);
  if (window >= 0) mask.allowOnly(less(dimValue(graph, -window), ahead));
  if (node.has(kAttentionBias)) mask.add(node.input(kAttentionBias));
  const ops::Attention op = {.scale = attentionScale(node, q), .zeroNaN = window >= 0};
  const Value y = attend(q, keys, values, op, mask.bias(), node.number("softcap", 0));
  return {mergeHeads(y), keys, values};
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
