// Weights that are quantised in blocks, as standard ONNX spells them, become a PackedProduct's.

#include <climits>

#include "mir/ir/packed_blocks.h"
#include "mir/ir/quantization.h"
#include "mir/support/spill.h"
#include "passes/layers.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

using enum ElementType;

// Signed numbers are raised by half their range, as their zero points then are.
Tensor asUnsigned(const Tensor& numbers, int64_t bits) {
  const int offset = isSigned(numbers.element()) ? 1 << (bitsOf(numbers.element()) - 1) : 0;
  const int mask = (1 << bitsOf(numbers.element())) - 1;
  Extents shape = numbers.shape();
  if (bits < CHAR_BIT) shape.back() /= CHAR_BIT / bits;
  Tensor packed(U8, shape);
  const std::span<const uint8_t> given = numbers.elements<uint8_t>();
  for (int64_t i = 0; i < numbers.size(); ++i)
    pack(packed.elements<uint8_t>(), i, bits, (given[i] + offset) & mask);
  return packed;
}

// FullyConnected(a, Reshape(Dequantize(numbers in blocks)))  ->  PackedProduct(a, numbers...)
Rewrite packBlockWeights(Operation& root, Evaluator evaluator) {
  const auto* op = root.as<ops::FullyConnected>();
  if (op == nullptr || root.operand(1).rank() != 2) return noMatch();
  Value matrix = root.operand(1);
  bool isDepthLast = op->permB == Axes{1, 0};
  if (const auto* swap = matrix.definedBy<ops::Transpose>(); swap && swap->perm == Axes{1, 0}) {
    isDepthLast = !isDepthLast;
    matrix = matrix.producer().operand(0);
  }
  if (matrix.definedBy<ops::Reshape>() == nullptr) return noMatch();
  std::optional<Quantized> blocks = matchDequantized(matrix.producer().operand(0));
  if (!blocks || blocks->values.rank() != 3) return noMatch();

  // As [columns, blocks, block].
  if (!isDepthLast) blocks = blocks->transposed({2, 0, 1});
  const std::optional<Extents> shape = staticExtents(blocks->values.shape());
  if (!shape || elementCount(*shape) == 0 || !blocks->variesOnlyAlong({0, 2}) ||
      matrix.extent(isDepthLast ? 0 : 1) != (*shape)[0])
    return noMatch();
  const int64_t bits = bitsOf(blocks->values.element());
  const int64_t block = (*shape)[2];
  if (bits > CHAR_BIT || block % CHAR_BIT != 0)
    return declined("its blocks are not a multiple of 8 numbers of at most 8 bits");
  const std::optional<Tensor> numbers = constantValue(blocks->values, evaluator);
  const std::optional<Tensor> scales = constantValue(blocks->scale, evaluator);
  const std::optional<Tensor> zeroPoints = constantValue(blocks->zeroPoint, evaluator);
  if (!numbers || !scales || !zeroPoints) return declined("its weights are not constants");

  Graph& graph = root.graph();
  const auto forEachBlock = [&](const Tensor& parameter) {
    const Op spread = ops::Broadcast{{(*shape)[0], (*shape)[1], 1}};
    return constant(graph,
                    evaluator(spread, {&parameter, 1})[0].reshaped({(*shape)[0], (*shape)[1]}));
  };
  const ops::PackedProduct packed = {.depth = (*shape)[1] * block, .bits = bits, .block = block};
  const std::vector operands = {
      transpose(root.operand(0), op->permA), constant(graph, spilled(asUnsigned(*numbers, bits))),
      forEachBlock(*scales), forEachBlock(asUnsigned(*zeroPoints, CHAR_BIT))};
  return replacedByRaw(root, graph.add(packed, operands));
}

}  // namespace

std::vector<Rule> blockWeightRules(Evaluator evaluator) {
  const auto apply = [evaluator](Operation& root) { return packBlockWeights(root, evaluator); };
  return {{"pack-block-weights", priority::kKeepQuantized, apply}};
}

}  // namespace mir
