// The attention operators of com.microsoft, as onnxruntime's optimiser writes them.

#include "converters/attention/attention.h"
#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/quantization/quantization.h"

namespace mir::onnx {
namespace {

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

// Either may be null.
struct MaskInputs {
  Value padding;
  Value bias;
};

// The part that com.microsoft's Attention and MultiHeadAttention share.
Value attendAsOnnxRuntime(const Node& node, Value q, Value k, Value v, const MaskInputs& given) {
  Mask mask(q);
  if (given.padding) {
    mask.add(select(paddingFlags(given.padding, k), scalarLike(q, 0),
                    scalarLike(q, node.number("mask_filter_value", -10000))));
  }
  if (given.bias) mask.add(given.bias);
  if (node.flag("unidirectional")) {
    const Dim firstQuery = max(k.extent(2) - q.extent(2), 0);
    const Value offsets = keyOffsets(q, k, dimValue(node.graph(), firstQuery));
    mask.allowOnly(lessOrEqual(offsets, scalarLike(offsets, 0)));
  }
  return mergeHeads(attend(q, k, v, {.scale = attentionScale(node, q)}, mask.bias()));
}

// `all` holds Q, K and V side by side. `cache` stacks the past keys and values, and may be null.
Results attendToProjections(const Node& node, Value all, Value cache, const MaskInputs& masks) {
  refuseFlags(node, {"do_rotary", "past_present_share_buffer"});
  Shape sizes = asDims(node.integers("qkv_hidden_sizes", Extents()));
  if (sizes.empty()) sizes.assign(3, floorDiv(all.extent(2), 3));
  if (sizes.size() != 3) fail("qkv_hidden_sizes must have three entries");
  const auto heads = [&](const Dim& start, const Dim& size) {
    return splitHeads(slice(all, 2, start, size), node.integer("num_heads"));
  };
  const auto past = [&](int64_t which) { return cache ? pick(cache, 0, which) : Value(); };
  const Value q = heads(0, sizes[0]);
  Value k = heads(sizes[0], sizes[1]);
  k = withPast(past(0), k);
  Value v = heads(sizes[0] + sizes[1], sizes[2]);
  v = withPast(past(1), v);
  const Value y = attendAsOnnxRuntime(node, q, k, v, masks);
  return {y, node.wantsOutput(1) ? stack({k, v}, 0) : Value()};
}

Results lowerProjectedAttention(const Node& node) {
  enum Input : uint8_t { kInput, kWeights, kBias, kPaddingMask, kPast, kAttentionBias };
  Value all = fullyConnected(inputOfRank(node, kInput, 3), inputOfRank(node, kWeights, 2));
  if (node.has(kBias)) all = all + node.input(kBias);
  const MaskInputs masks = {node.optionalInput(kPaddingMask), node.optionalInput(kAttentionBias)};
  return attendToProjections(node, all, node.optionalInput(kPast), masks);
}

// Only the projection is of integers.
Results lowerQuantizedAttention(const Node& node) {
  enum Input : uint8_t {
    kInput,
    kWeights,
    kBias,
    kInputScale,
    kWeightScale,
    kPaddingMask,
    kInputZeroPoint,
    kWeightZeroPoint,
    kPast
  };
  const Quantized x = {inputOfRank(node, kInput, 3), reshape(node.input(kInputScale), {}),
                       node.optionalInput(kInputZeroPoint)};
  const Quantized weights = {inputOfRank(node, kWeights, 2), node.input(kWeightScale),
                             node.optionalInput(kWeightZeroPoint)};
  const Value all = quantizedMatMul(x, weights, node.optionalInput(kBias));
  const MaskInputs masks = {.padding = node.optionalInput(kPaddingMask), .bias = {}};
  return attendToProjections(node, all, node.optionalInput(kPast), masks);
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
  const MaskInputs masks = {node.optionalInput(kPaddingMask), node.optionalInput(kAttentionBias)};
  const Value y = attendAsOnnxRuntime(node, parts[kQuery], parts[kKey], parts[kValue], masks);
  return {y, parts[kKey], parts[kValue]};
}

}  // namespace

std::vector<Converter> microsoftAttentionConverters() {
  return {
      microsoft("Attention", lowerProjectedAttention,
                {"do_rotary", "mask_filter_value", "num_heads", "past_present_share_buffer",
                 "qkv_hidden_sizes", "rotary_embedding_dim", "scale", "unidirectional"}),
      microsoft("QAttention", lowerQuantizedAttention,
                {"do_rotary", "mask_filter_value", "num_heads", "past_present_share_buffer",
                 "scale", "unidirectional"}),
      microsoft("MultiHeadAttention", lowerMultiHeadAttention,
                {"mask_filter_value", "num_heads", "scale", "unidirectional"}),
  };
}

}  // namespace mir::onnx
