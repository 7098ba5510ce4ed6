// Weights and tables of a few bits each, with a scale for each block.

#include <algorithm>
#include <numeric>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/math/products.h"
#include "converters/quantization/quantization.h"
#include "mir/ir/packed_blocks.h"
#include "mir/support/arithmetic.h"
#include "mir/support/spill.h"

namespace mir::onnx {
namespace {

using enum ElementType;

constexpr int64_t kBitsInByte = 8;

int64_t bitsOfEachValue(const Node& node) {
  const int64_t bits = node.integer("bits", 4);
  if (bits != 2 && bits != 4 && bits != 8) fail("bits is {}, but must be 2, 4 or 8", bits);
  return bits;
}

// The zero point of unsigned values that are given none.
int middleOfRange(int64_t bits) { return 1 << (bits - 1); }

// One for each block of each column. They are packed like the weights if they are u8.
Tensor blockZeroPoints(const Node& node, size_t input, int64_t columns, int64_t blocks,
                       int64_t bits) {
  if (node.has(input) && node.input(input).element() != U8)
    return node.constant(input).reshaped({columns, blocks});
  Tensor zeroPoints(U8, {columns, blocks});
  const std::span<uint8_t> zeros = zeroPoints.elements<uint8_t>();
  std::fill(zeros.begin(), zeros.end(), middleOfRange(bits));
  if (!node.has(input)) return zeroPoints;
  const int64_t rowBytes = ceilDivide(blocks * bits, kBitsInByte);
  const Tensor given = node.constant(input).reshaped({columns, rowBytes});
  for (int64_t column = 0; column < columns; ++column) {
    const auto row = given.elements<uint8_t>().subspan(column * rowBytes);
    for (int64_t i = 0; i < blocks; ++i) zeros[column * blocks + i] = unpacked(row, i, bits);
  }
  return zeroPoints;
}

// The block whose scale and zero point each position of the depth takes. GPTQ may reorder them.
// It is empty if each takes those of its own block.
Extents groupIndices(const Node& node, size_t input, int64_t depth, int64_t block, int64_t blocks) {
  if (!node.has(input)) return {};
  Extents groups = node.constant(input).toIntegers();
  if (std::ssize(groups) != depth && std::ssize(groups) != blocks * block)
    fail("g_idx has {} entries, but K is {}", groups.size(), depth);
  groups.resize(depth);
  for (const int64_t group : groups) {
    if (group < 0 || group >= blocks)
      fail("g_idx holds {}, but there are {} blocks", group, blocks);
  }
  for (int64_t k = 0; k < depth; ++k) {
    if (groups[k] != k / block) return groups;
  }
  return {};
}

// The positions of the depth in the order of their groups. It is empty unless that puts each in the
// block of its group, as it does for GPTQ's.
Extents orderByGroup(const Extents& groups, int64_t block) {
  Extents order(groups.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return groups[a] < groups[b]; });
  for (int64_t k = 0; k < std::ssize(order); ++k) {
    if (groups[order[k]] != k / block) return {};
  }
  return order;
}

Tensor reordered(const Tensor& packed, const Extents& order, int64_t bits) {
  Tensor result(U8, packed.shape());
  const int64_t rowBytes = packed.size() / packed.shape()[0];
  for (int64_t start = 0; start < packed.size(); start += rowBytes) {
    const std::span<const uint8_t> from = packed.elements<uint8_t>().subspan(start);
    const std::span<uint8_t> to = result.elements<uint8_t>().subspan(start);
    for (int64_t k = 0; k < std::ssize(order); ++k)
      pack(to, k, bits, unpacked(from, order[k], bits));
  }
  return spilled(std::move(result));
}

Value lowerMatMulNBits(const Node& node) {
  enum Input : uint8_t { kA, kWeights, kScales, kZeroPoints, kGroupIndices, kBias };
  refuseFlags(node, {"weight_prepacked"});
  const int64_t depth = node.integer("K");
  const int64_t columns = node.integer("N");
  const int64_t bits = bitsOfEachValue(node);
  const int64_t block = node.integer("block_size");
  if (depth < 1 || columns < 1) fail("K and N are {} and {}, but must be positive", depth, columns);
  if (block < 8 || block % 8 != 0) fail("block_size is {}, but must be a multiple of 8", block);
  const int64_t blocks = *ceilDiv(Dim(depth), block).constant();
  const int64_t blockBytes = block / kBitsInByte * bits;
  const Tensor packed = node.constant(kWeights).reshaped({columns, blocks, blockBytes});
  const Tensor scales = node.constant(kScales).reshaped({columns, blocks});
  if (packed.element() != U8) fail("the weights must be u8, not {}", packed.type().toString());
  const Value a = node.input(kA);
  if (!isFloat(a.element())) fail("a float type is expected, not {}", a.type().toString());
  if (a.rank() == 0) fail("A must have at least one axis");

  Graph& graph = node.graph();
  constexpr int64_t kAccuracyOfInt8 = 4;
  const ops::PackedProduct op = {
      .depth = depth,
      .bits = bits,
      .block = block,
      .mayRoundInput = node.integer("accuracy_level", 0) == kAccuracyOfInt8};
  const Tensor zeros = blockZeroPoints(node, kZeroPoints, columns, blocks, bits);
  const Extents groups = groupIndices(node, kGroupIndices, depth, block, blocks);
  const auto multiply = [&](Value x, const Tensor& weights) {
    const Value y =
        graph.add(op, {withRank(x, std::max<int64_t>(x.rank(), 2)), constant(graph, weights),
                       constant(graph, scales), constant(graph, zeros)});
    return x.rank() == 1 ? squeeze(y, 0) : y;
  };
  Value y;
  if (groups.empty()) {
    y = multiply(a, packed);
  } else if (const Extents order = orderByGroup(groups, block); !order.empty()) {
    requireEqual(node, a.extent(-1), depth, "the last axis of A must be K long");
    const Value positions = constant(graph, Tensor::ofIntegers(I64, {depth}, order));
    y = multiply(gather(a, {positions}, a.rank() - 1), reordered(packed, order, bits));
  } else {
    const Value weights = constant(graph, spilled(expandBlocks(op, packed, scales, zeros, groups)));
    y = matMul(a, transposeMatrices(weights));
  }
  return node.has(kBias) ? y + node.input(kBias) : y;
}

// Gives each `bits`-bit number along the last axis a byte of its own, lowest bits first.
Value unpackBytes(Value packed, int64_t bits) {
  if (bits == kBitsInByte) return packed;
  const Value shifts =
      cast(iota(packed.graph(), kBitsInByte / bits), U8) * static_cast<double>(bits);
  const Value shifted = apply(Function::ShiftRight, {unsqueeze(packed, packed.rank()), shifts});
  const Value values = apply(Function::And, {shifted, scalarLike(packed, (1 << bits) - 1)});
  return flattenFrom(values, packed.rank() - 1);
}

// A table that is read a few rows at a time. Only those rows are unpacked and scaled.
class BlockQuantizedTable {
 public:
  enum Input : uint8_t { kData, kIndices, kScales, kZeroPoints };

  explicit BlockQuantizedTable(const Node& node)
      : node_(node),
        shape_(node.input(kData).shape()),
        gatherAxis_(normalisedAxis(node.integer("gather_axis", 0), std::ssize(shape_))),
        blockAxis_(normalisedAxis(node.integer("quantize_axis", 1), std::ssize(shape_))),
        block_(node.integer("block_size", 128)) {
    if (block_ < 1) fail("block_size is {}, but must be positive", block_);
    if (isPacked()) {
      if (blockAxis_ != std::ssize(shape_) - 1 || gatherAxis_ == blockAxis_)
        fail("a u8 table must be quantised along its last axis, and gathered along another");
      shape_.back() = shape_.back() * (kBitsInByte / bitsOfEachValue(node));
    }
    requireOnePerBlock(kScales, 1);
    if (node.has(kZeroPoints))
      requireOnePerBlock(kZeroPoints, isPacked() ? kBitsInByte / bitsOfEachValue(node) : 1);
  }

  Value read(Value indices) const {
    const Value values = unpack(gather(widened(kData), {indices}, gatherAxis_));
    const Value scale = spread(rowsOfBlocks(node_.input(kScales), indices));
    Value zeroPoint;
    if (node_.has(kZeroPoints)) {
      zeroPoint = spread(unpack(rowsOfBlocks(widened(kZeroPoints), indices)));
    } else if (isPacked()) {
      zeroPoint = scalarLike(values, middleOfRange(bitsOfEachValue(node_)));
    }
    return cast(dequantize({values, scale, zeroPoint}), scale.element());
  }

 private:
  bool isPacked() const { return node_.input(kData).element() == U8; }

  Value unpack(Value x) const { return isPacked() ? unpackBytes(x, bitsOfEachValue(node_)) : x; }

  // Backends take no narrow type, and a byte for each element is what one has in memory anyway.
  Value widened(Input input) const {
    const Value x = node_.input(input);
    return isNarrow(x.element()) && isInteger(x.element()) ? cast(x, I8) : x;
  }

  void requireOnePerBlock(Input input, int64_t inEachElement) const {
    const Value given = inputOfRank(node_, input, std::ssize(shape_));
    Shape expected = shape_;
    expected[blockAxis_] = ceilDiv(ceilDiv(shape_[blockAxis_], block_), inEachElement);
    for (int64_t axis = 0; axis < given.rank(); ++axis) {
      requireEqual(node_, given.extent(axis), expected[axis],
                   "the scales and zero points must have one entry for each block of the table");
    }
  }

  Value rowsOfBlocks(Value parameter, Value indices) const {
    if (gatherAxis_ != blockAxis_) return gather(parameter, {indices}, gatherAxis_);
    const Value extent = extentLike(indices, shape_[gatherAxis_]);
    const Value fromStart =
        select(less(indices, scalarLike(indices, 0)), indices + extent, indices);
    return gather(parameter, {fromStart / static_cast<double>(block_)}, gatherAxis_);
  }

  // From one entry for each block of the gathered rows to one for each value.
  Value spread(Value rows) const {
    if (gatherAxis_ == blockAxis_) return rows;
    const int64_t addedAxes = rows.rank() - std::ssize(shape_);
    const int64_t axis = blockAxis_ > gatherAxis_ ? blockAxis_ + addedAxes : blockAxis_;
    return slice(repeatInterleave(rows, axis, block_), axis, 0, shape_[blockAxis_]);
  }

  const Node& node_;
  Shape shape_;  ///< Once it is unpacked.
  int64_t gatherAxis_;
  int64_t blockAxis_;
  int64_t block_;
};

Value lowerGatherBlockQuantized(const Node& node) {
  return BlockQuantizedTable(node).read(node.input(BlockQuantizedTable::kIndices));
}

}  // namespace

std::vector<Converter> blockQuantizedConverters() {
  return {
      microsoft("MatMulNBits", lowerMatMulNBits,
                {"K", "N", "accuracy_level", "bits", "block_size", "weight_prepacked"}),
      microsoft("GatherBlockQuantized", lowerGatherBlockQuantized,
                {"bits", "block_size", "gather_axis", "quantize_axis"}),
  };
}

}  // namespace mir::onnx
