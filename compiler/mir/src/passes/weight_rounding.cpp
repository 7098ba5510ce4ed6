#include "passes/weight_rounding.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "mir/ir/packed_blocks.h"
#include "mir/support/arithmetic.h"

namespace mir {
namespace {

using enum ElementType;

constexpr int64_t kNibbleBits = 4;
constexpr float kLargestNibble = 15;

bool areFinite(std::span<const float> weights) {
  return std::all_of(weights.begin(), weights.end(), [](float x) { return std::isfinite(x); });
}

// To the nearest integer, for a small number. The library's function is a call for each.
float nearest(float x) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return (x + kDropsFraction) - kDropsFraction;
}

struct Grid {
  float scale;
  float zeroPoint;

  float stepsOf(float weight) const {
    return std::clamp(nearest(weight / scale), -zeroPoint, kLargestNibble - zeroPoint);
  }
};

// With 16 levels, it pays to clip a block's extremes for the sake of the rest. Each candidate's
// scale is then fitted to its steps by least squares.
Grid bestGridFor(std::span<const float> block) {
  const double low = std::min(*std::min_element(block.begin(), block.end()), 0.0F);
  const double high = std::max(*std::max_element(block.begin(), block.end()), 0.0F);
  const float widest = std::max(static_cast<float>((high - low) / kLargestNibble), FLT_MIN);
  Grid best = {widest, std::min(nearest(static_cast<float>(-low) / widest), kLargestNibble)};
  double mostExplained = 0;
  for (const float narrowing : {1.0F, 0.95F, 0.9F}) {
    const Grid grid = {widest * narrowing, best.zeroPoint};
    double products = 0;
    double squares = 0;
    for (const float weight : block) {
      const double steps = grid.stepsOf(weight);
      products += steps * weight;
      squares += steps * steps;
    }
    if (squares == 0 || products * products / squares <= mostExplained) continue;
    mostExplained = products * products / squares;
    best.scale = static_cast<float>(products / squares);
  }
  return best;
}

}  // namespace

std::optional<ByteWeights> roundToBytes(const Tensor& weights, bool scalesLastAxis) {
  const std::span<const float> given = weights.elements<float>();
  if (!areFinite(given)) return std::nullopt;
  Extents shape(weights.shape().size(), 1);
  const size_t axis = scalesLastAxis ? shape.size() - 1 : 0;
  shape[axis] = weights.shape()[axis];
  ByteWeights rounded = {Tensor(I8, weights.shape()), Tensor(F32, shape)};
  const std::span<float> scales = rounded.scales.elements<float>();
  const std::span<int8_t> values = rounded.values.elements<int8_t>();
  const int64_t length = scalesLastAxis ? shape[axis] : weights.size() / shape[axis];
  const int64_t rows = weights.size() / length;
  // Calls `visit(index, channel)`.
  const auto forEachWeight = [&](auto visit) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t i = 0; i < length; ++i) visit(row * length + i, scalesLastAxis ? i : row);
    }
  };
  forEachWeight([&](int64_t i, int64_t channel) {
    scales[channel] = std::max(scales[channel], std::abs(given[i]));
  });
  for (float& scale : scales) scale = std::max(scale / INT8_MAX, FLT_MIN);

  // Activations share an offset, as after a GELU, which multiplies the sum of a channel's errors.
  // So near ties are rounded in the way that keeps that sum small.
  constexpr float kPull = 1.0F / 16;
  std::vector<float> errors(scales.size());
  forEachWeight([&](int64_t i, int64_t channel) {
    const float exact = given[i] / scales[channel];
    const float steps =
        std::clamp<float>(nearest(exact + kPull * errors[channel]), -INT8_MAX, INT8_MAX);
    errors[channel] += exact - steps;
    values[i] = static_cast<int8_t>(steps);
  });
  return rounded;
}

std::optional<NibbleWeights> roundToNibbles(const Tensor& weights) {
  constexpr int64_t kBlock = NibbleWeights::kBlock;
  const std::span<const float> given = weights.elements<float>();
  if (!areFinite(given)) return std::nullopt;
  const int64_t columns = weights.shape()[0];
  const int64_t depth = weights.shape()[1];
  const int64_t blocks = ceilDivide(depth, kBlock);
  NibbleWeights rounded = {Tensor(U8, {columns, blocks, kBlock / 2}),
                           Tensor(F32, {columns, blocks}), Tensor(U8, {columns, blocks})};
  for (int64_t index = 0; index < columns * blocks; ++index) {
    const int64_t first = index % blocks * kBlock;
    const auto block =
        given.subspan(index / blocks * depth + first, std::min(kBlock, depth - first));
    const Grid grid = bestGridFor(block);
    rounded.scales.elements<float>()[index] = grid.scale;
    rounded.zeroPoints.elements<uint8_t>()[index] = static_cast<uint8_t>(grid.zeroPoint);
    for (int64_t i = 0; i < std::ssize(block); ++i) {
      pack(rounded.numbers.elements<uint8_t>(), index * kBlock + i, kNibbleBits,
           static_cast<int>(grid.stepsOf(block[i]) + grid.zeroPoint));
    }
  }
  return rounded;
}

}  // namespace mir
