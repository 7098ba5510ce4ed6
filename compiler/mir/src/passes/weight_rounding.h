#pragma once

#include <optional>

#include "mir/tensor.h"

/// Choosing the integers that stand for float weights. Each function takes f32, and gives nothing
/// if a weight is not finite.
namespace mir {

/// Symmetric i8, with a scale for each index of the first axis, or else of the last.
struct ByteWeights {
  Tensor values;
  Tensor scales;  ///< It broadcasts to the values.
};
std::optional<ByteWeights> roundToBytes(const Tensor& weights, bool scalesLastAxis);

/// The operands of a PackedProduct of 4 bits, from [columns, depth].
struct NibbleWeights {
  static constexpr int64_t kBlock = 32;

  Tensor numbers;
  Tensor scales;
  Tensor zeroPoints;
};
std::optional<NibbleWeights> roundToNibbles(const Tensor& weights);

}  // namespace mir
