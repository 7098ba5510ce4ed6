#include "mir/ir/packed_blocks.h"

namespace mir {

Tensor expandBlocks(const ops::PackedProduct& op, const Tensor& weights, const Tensor& scales,
                    const Tensor& zeroPoints, std::span<const int64_t> groups) {
  const int64_t columns = weights.shape()[0];
  const int64_t blocks = weights.shape()[1];
  const int64_t rowBytes = blocks * weights.shape()[2];
  Extents blockOf(groups.begin(), groups.end());
  for (int64_t k = std::ssize(groups); k < op.depth; ++k) blockOf.push_back(k / op.block);

  Tensor expanded(scales.element(), {columns, op.depth});
  const bool isFloat32 = expanded.element() == ElementType::F32;
  const std::vector<double> factors = scales.toReals();
  const std::vector<double> zeros = zeroPoints.toReals();
  for (int64_t column = 0; column < columns; ++column) {
    const auto row = weights.elements<uint8_t>().subspan(column * rowBytes);
    for (int64_t k = 0; k < op.depth; ++k) {
      const int64_t block = column * blocks + blockOf[k];
      const double weight = (unpacked(row, k, op.bits) - zeros[block]) * factors[block];
      if (isFloat32) {
        expanded.elements<float>()[column * op.depth + k] = static_cast<float>(weight);
      } else {
        expanded.set(column * op.depth + k, Scalar::ofReal(weight));
      }
    }
  }
  return expanded;
}

std::optional<Tensor> expandedWeightsOf(const Operation& product) {
  const auto* weights = product.operand(1).definedBy<ops::Constant>();
  const auto* scales = product.operand(2).definedBy<ops::Constant>();
  const auto* zeroPoints = product.operand(3).definedBy<ops::Constant>();
  if (weights == nullptr || scales == nullptr || zeroPoints == nullptr) return std::nullopt;
  return expandBlocks(*product.as<ops::PackedProduct>(), weights->value, scales->value,
                      zeroPoints->value);
}

}  // namespace mir
