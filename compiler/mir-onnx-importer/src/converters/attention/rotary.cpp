#include "converters/attention/rotary.h"

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"

namespace mir::onnx {
namespace {

// The input is [batch, heads, length, size] or [batch, length, heads * size].
Value rotateInput(const Node& node, Value cosine, Value sine, const Dim& heads) {
  const Value input = node.input(0);
  const bool isPacked = input.rank() == 3;
  const Value x = isPacked ? reshape(input, {input.extent(0), input.extent(1), heads,
                                             floorDiv(input.extent(2), heads)})
                           : inputOfRank(node, 0, 4);
  const int64_t given = node.integer("rotary_embedding_dim", 0);
  const Rotation rotation = {.cosine = cosine,
                             .sine = sine,
                             .rotaryDim = given > 0 ? given : x.extent(3),
                             .isInterleaved = node.flag("interleaved")};
  const int64_t headAxis = isPacked ? 2 : 1;
  return reshape(rotate(x, headAxis, rotation), input.shape());
}

Value lowerRotaryEmbedding(const Node& node) {
  enum Input : uint8_t { kInput, kCosines, kSines, kPositions };
  const auto table = [&](size_t index) {
    return node.has(kPositions) ? gather(node.input(index), {node.input(kPositions)}, 0)
                                : node.input(index);
  };
  const Dim heads = node.input(kInput).rank() == 3 ? node.integer("num_heads") : 0;
  return rotateInput(node, table(kCosines), table(kSines), heads);
}

Value lowerMicrosoftRotaryEmbedding(const Node& node) {
  enum Input : uint8_t { kInput, kPositions, kCosines, kSines };
  const Value x = node.input(kInput);
  if (x.rank() < 3) fail("the input {} must have rank 3 or 4", x.type().toString());
  Value positions = node.input(kPositions);
  // A lone position is that of the first token.
  if (positions.rank() < 2)
    positions = withRank(iota(node.graph(), x.extent(-2)) + reshape(positions, {}), 2);
  const int64_t given = node.integer("num_heads", 0);
  const Dim heads =
      given > 0 ? given : floorDiv(x.extent(-1), inputOfRank(node, kCosines, 2).extent(1) * 2);
  const auto table = [&](size_t index) { return gather(node.input(index), {positions}, 0); };
  return rotateInput(node, table(kCosines), table(kSines), heads);
}

}  // namespace

// Each element meets its partner through a reversed view, so that it is all one elementwise region.
Value rotate(Value x, int64_t headAxis, const Rotation& rotation) {
  const Dim& rotaryDim = rotation.rotaryDim;
  const int64_t pairAxis = rotation.isInterleaved ? 4 : 3;
  Shape shape = x.shape();
  shape[3] = floorDiv(rotaryDim, 2);
  shape.insert(shape.begin() + pairAxis, 2);
  const auto aligned = [&](Value table) {
    if (table.rank() != 3) fail("the angles {} must have rank 3", table.type().toString());
    const Value used = slice(table, 2, 0, floorDiv(rotaryDim, 2));
    return requireBroadcastable(unsqueeze(unsqueeze(used, headAxis), pairAxis), shape);
  };
  const Value pairs = reshape(slice(x, 3, 0, rotaryDim), shape);
  const Value signs = constant(x.graph(), Tensor::ofReals(x.element(), {2}, std::array{-1.0, 1.0}));
  const Value partners = reversed(pairs, pairAxis) * alongAxis(signs, pairAxis, 5);
  const Value y =
      flattenFrom(pairs * aligned(rotation.cosine) + partners * aligned(rotation.sine), 3);
  return rotaryDim == x.extent(3) ? y
                                  : concat({y, slice(x, 3, rotaryDim, x.extent(3) - rotaryDim)}, 3);
}

std::vector<Converter> rotaryConverters() {
  return {
      {"RotaryEmbedding", 23, lowerRotaryEmbedding},
      microsoft(
          "RotaryEmbedding", lowerMicrosoftRotaryEmbedding,
          {"interleaved", "is_packed_batching", "num_heads", "rotary_embedding_dim", "scale"}),
  };
}

}  // namespace mir::onnx
