#pragma once

#include <numeric>
#include <optional>
#include <span>

#include "mir/graph.h"

namespace mir {

/// Element `index` of a row of packed `bits`-bit numbers, lowest bits first.
inline int unpacked(std::span<const uint8_t> row, int64_t index, int64_t bits) {
  constexpr int64_t kBitsInByte = 8;
  const int64_t position = index * bits;
  return (row[position / kBitsInByte] >> (position % kBitsInByte)) & ((1 << bits) - 1);
}

/// Puts the low bits of `number` in that place, which must hold zeros.
inline void pack(std::span<uint8_t> row, int64_t index, int64_t bits, int number) {
  constexpr int64_t kBitsInByte = 8;
  const int64_t position = index * bits;
  row[position / kBitsInByte] |= (number & ((1 << bits) - 1)) << (position % kBitsInByte);
}

/// How many elements of the input share a scale, if a backend rounds it.
inline int64_t roundedRunLength(const ops::PackedProduct& op) { return std::gcd(op.block, 32); }

/// The [columns, depth] floats for which a PackedProduct's weights, scales and zero points stand.
/// `groups` may give the block whose scale and zero point each position of the depth takes.
Tensor expandBlocks(const ops::PackedProduct& op, const Tensor& weights, const Tensor& scales,
                    const Tensor& zeroPoints, std::span<const int64_t> groups = {});

/// The same for an operation, if the three are constants.
std::optional<Tensor> expandedWeightsOf(const Operation& product);

}  // namespace mir
