// Where Winograd's method applies, and where it pays.

#include "mir/ops/traits.h"
#include "mir/passes/cast_placement.h"
#include "mir/support/format.h"
#include "windows/winograd.h"

namespace mir::cpu {
namespace {

// Whether the plan will read the value straight from a constant, through strides that are numbers.
bool isViewOfConstant(Value value) {
  const auto keepsAxes = [](Value view) {
    return view.definedBy<ops::Transpose>() != nullptr || view.definedBy<ops::Slice>() != nullptr;
  };
  while (keepsAxes(value) && isStatic(value.producer().op())) value = value.producer().operand(0);
  if (value.definedBy<ops::Reshape>() != nullptr && isStatic(value.producer().op()))
    value = value.producer().operand(0);
  return value.definedBy<ops::Constant>() != nullptr;
}

// Estimates of time, in the products of one row with all the weights of one tap.
class CostModel {
 public:
  CostModel(const Shape& result, int64_t inputs, int64_t outputs)
      : inputs_(static_cast<double>(inputs)),
        outputs_(static_cast<double>(outputs)),
        batch_(result[0].constant().value_or(1)) {
    // Where the size is open: networks halve the picture as they double the channels, from 56 x 56
    // with 64 of them down to 7 x 7.
    const int64_t usualSide = std::max<int64_t>(56 * 64 / std::max(inputs, outputs), 7);
    height_ = result[2].constant().value_or(usualSide);
    width_ = result[3].constant().value_or(usualSide);
  }

  double direct() const { return 3 * 3 * std::max(tilesOf(1), kRowsOfMemory); }

  double winograd(int64_t tile) const {
    const auto points = static_cast<double>((tile + 2) * (tile + 2));
    const double transforms = kTransformCost * (1 / inputs_ + 1 / outputs_);
    return points * (std::max(tilesOf(tile), kRowsOfMemory) + transforms * tilesOf(tile));
  }

 private:
  // A product with fewer rows than this waits for its weights, which grow with the points.
  static constexpr double kRowsOfMemory = 10;
  // Of a transform, for each point and channel, in the multiply-adds that would take as long.
  static constexpr double kTransformCost = 18;

  double tilesOf(int64_t tile) const {
    return static_cast<double>(batch_) * static_cast<double>(ceilDivide(height_, tile)) *
           static_cast<double>(ceilDivide(width_, tile));
  }

  double inputs_;
  double outputs_;
  int64_t batch_;
  int64_t height_;
  int64_t width_;
};

}  // namespace

std::string Winograd::name() const { return fmt::format("winograd-{0}x{0}", tile_); }

// Conv(x, constant 3 x 3 weights)  ->  the same, by Winograd's method
Rewrite chooseWinograd(Operation& root) {
  const auto* conv = root.as<ops::Conv>();
  if (conv == nullptr || root.algorithm() != nullptr) return noMatch();
  const Value weights = root.operand(1);
  if (weights.rank() != 4 || weights.extent(2) != 3 || weights.extent(3) != 3) return noMatch();
  if (conv->groups != 1) return declined("the convolution has several groups");
  const Extents ones = {1, 1};
  if (conv->window.strides != ones || conv->window.dilations != ones)
    return declined("the convolution has a stride or a dilation");
  const bool isWidened =
      isAbsorbedCast(root.operand(0).producer()) || isAbsorbedCast(weights.producer());
  if (isWidened || weights.element() != ElementType::F32 ||
      root.result().element() != ElementType::F32)
    return declined("the convolution is not in float32");
  if (!isViewOfConstant(weights)) return declined("the weights are not a constant");
  const int64_t outputs = weights.extent(0).constant().value();
  const int64_t inputs = weights.extent(1).constant().value();
  if (inputs == 0 || outputs == 0) return noMatch();

  const CostModel cost(root.result().shape(), inputs, outputs);
  const bool isLargeBetter =
      cost.winograd(Winograd::kLargeTile) < cost.winograd(Winograd::kSmallTile);
  const int64_t tile = isLargeBetter ? Winograd::kLargeTile : Winograd::kSmallTile;
  // Its weights are larger and it rounds more, which a small gain isn't worth.
  constexpr double kMostShareOfTime = 0.75;
  if (cost.winograd(tile) >= kMostShareOfTime * cost.direct())
    return declined("with so few channels or pixels, it would not save a quarter of the time");

  const Value lowered = root.graph().add(*conv, root.operands());
  lowered.producer().setAlgorithm(std::make_shared<Winograd>(tile));
  return replaced(root, lowered);
}

}  // namespace mir::cpu
