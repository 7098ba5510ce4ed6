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
  const Rotation rotation = {cosine, sine, given > 0 ? given : x.extent(3),
                             node.flag("interleaved")};
  return reshape(rotate(x, isPacked ? 2 : 1, rotation), input.shape());
}

Value lowerRotaryEmbedding(const Node& node) {
  const auto table = [&](size_t index) {
    return node.has(3) ? gather(node.input(index), {node.input(3)}, 0) : node.input(index);
  };
  return rotateInput(node, table(1), table(2),
                     node.input(0).rank() == 3 ? node.integer("num_heads") : 0);
}

Value lowerMicrosoftRotaryEmbedding(const Node& node) {
  const Value x = node.input(0);
  if (x.rank() < 3) fail("the input {} must have rank 3 or 4", x.type().toString());
  Value positions = node.input(1);
  // A lone position is that of the first token.
  if (positions.rank() < 2)
    positions = withRank(iota(node.graph(), x.extent(-2)) + reshape(positions, {}), 2);
  const int64_t heads = node.integer("num_heads", 0);
  return rotateInput(
      node, gather(node.input(2), {positions}, 0), gather(node.input(3), {positions}, 0),
      heads > 0 ? heads : floorDiv(x.extent(-1), inputOfRank(node, 2, 2).extent(1) * 2));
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
    return requireBroadcastable(
        unsqueeze(unsqueeze(slice(table, 2, 0, floorDiv(rotaryDim, 2)), headAxis), pairAxis),
        shape);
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
