// Resize and Upsample, one axis at a time. The weights depend on one axis only, so they are small.

#include "converters/image/resize.h"

#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/quantization/quantization.h"
#include "mir/ir/axes.h"

namespace mir::onnx {
namespace {

using enum Function;

// The scale of one axis is exactly `to / from`, and the result has `extent` elements.
struct AxisScale {
  Dim to = 1;
  Dim from = 1;
  Dim extent;
  double cropStart = 0;
  double cropEnd = 1;
};

// The first convergent that rounds to `scale`. The float 0.7 is a little under 7/10, and whoever
// wrote it expects 10 elements to become 7.
AxisScale fromScale(double scale, const Dim& extent) {
  if (!(scale > 0x1p-30 && scale < 0x1p30)) fail("the scale {} is out of range", scale);
  std::array<int64_t, 2> previous = {0, 1};
  std::array<int64_t, 2> current = {1, 0};
  double rest = scale;
  do {
    const auto whole = static_cast<int64_t>(rest);
    previous = std::exchange(current,
                             {whole * current[0] + previous[0], whole * current[1] + previous[1]});
    rest = 1 / (rest - static_cast<double>(whole));
  } while (std::isfinite(rest) &&
           static_cast<float>(static_cast<double>(current[0]) / static_cast<double>(current[1])) !=
               static_cast<float>(scale));
  return {current[0], current[1], floorDiv(extent * current[0], current[1])};
}

std::vector<AxisScale> fromSizes(const Node& node, Value x, const Axes& axes) {
  const Shape sizes = node.extents(3);
  if (sizes.size() != axes.size())
    fail("{} axes need as many sizes, not {}", axes.size(), sizes.size());
  std::vector<AxisScale> stretches;
  for (size_t i = 0; i < axes.size(); ++i)
    stretches.push_back({sizes[i], x.extent(axes[i]), sizes[i]});
  const size_t policy =
      choiceOf(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == 0 || axes.empty()) return stretches;
  AxisScale best = stretches[0];
  for (const AxisScale& other : stretches) {
    const Dim lead = other.to * best.from - best.to * other.from;
    const Dim isBetter = policy == 1 ? isLess(lead, 0) : isLess(0, lead);
    best = {choose(isBetter, other.to, best.to), choose(isBetter, other.from, best.from), 0};
  }
  for (AxisScale& stretch : stretches)
    stretch = {best.to, best.from, floorDiv(stretch.from * best.to * 2 + best.from, best.from * 2)};
  return stretches;
}

enum class CoordinateTransform : uint8_t {
  HalfPixel,
  HalfPixelSymmetric,
  PyTorchHalfPixel,
  AlignCorners,
  Asymmetric,
  HalfPixelForNearest,
  Crop
};

class Resizer {
 public:
  Resizer(const Node& node, bool isLegacy) : node_(node), isLegacy_(isLegacy) {
    const size_t mode = choiceOf(node, "mode", {"nearest", "linear", "cubic", "bilinear"});
    radius_ = std::array{0, 1, 2, 1}[mode];
    transform_ =
        isLegacy ? CoordinateTransform::Asymmetric
                 : static_cast<CoordinateTransform>(choiceOf(
                       node, "coordinate_transformation_mode",
                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  }

  bool crops() const { return transform_ == CoordinateTransform::Crop; }

  Value resize(Value x, const Axes& axes, const std::vector<AxisScale>& stretches) const {
    const ElementType type = x.element();
    if (radius_ > 0)
      x = cast(x, isFloat(type) || bytesOf(type) < 4 ? workingType(type) : ElementType::F64);
    Value isInside;
    for (size_t i = 0; i < axes.size(); ++i) {
      const AxisScale& stretch = stretches[i];
      if (stretch.to == stretch.from && stretch.cropStart == 0 && stretch.cropEnd == 1) continue;
      const Value source = sourceOf(stretch, x.extent(axes[i]));
      if (crops()) {
        const Value within = equal(source, clamp(source, real(0), real(x.extent(axes[i]) - 1)));
        const Value flags = alongAxis(within, axes[i], x.rank());
        isInside = isInside ? logicalAnd(isInside, flags) : flags;
      }
      x = radius_ > 0 ? interpolate(x, axes[i], source, stretch)
                      : nearest(x, axes[i], source, stretch);
    }
    if (isInside) x = select(isInside, x, scalarLike(x, node_.number("extrapolation_value", 0)));
    return isInteger(type) && radius_ > 0 ? saturate(x, type) : cast(x, type);
  }

 private:
  static ElementType workingType(ElementType type) {
    return type == ElementType::F64 ? type : ElementType::F32;
  }

  Value real(const Dim& extent) const {
    return cast(dimValue(node_.graph(), extent), ElementType::F64);
  }

  // Where in the input each element of the result lies. Division comes last, so that a position
  // that is exactly whole or half comes out so.
  Value sourceOf(const AxisScale& s, const Dim& length) const {
    const Value i = cast(iota(node_.graph(), s.extent), ElementType::F64);
    const Value centre = (i + 0.5) * real(s.from) / real(s.to);
    const Value hasOneElement = equal(real(s.extent), real(1));
    switch (transform_) {
      case CoordinateTransform::HalfPixel:
        return centre - 0.5;
      case CoordinateTransform::HalfPixelSymmetric:
        return centre - 0.5 + real(length * s.to - s.extent * s.from) / real(s.to * 2);
      case CoordinateTransform::PyTorchHalfPixel:
        return select(hasOneElement, real(0), centre - 0.5);
      case CoordinateTransform::AlignCorners:
        // The result's extent is taken before it is rounded down.
        return select(hasOneElement, real(0),
                      i * real((length - 1) * s.from) / real(length * s.to - s.from));
      case CoordinateTransform::Asymmetric:
        return i * real(s.from) / real(s.to);
      case CoordinateTransform::HalfPixelForNearest:
        return centre;
      case CoordinateTransform::Crop:
        break;
    }
    const Value span = real(length - 1) * (s.cropEnd - s.cropStart);
    return select(hasOneElement, span / 2, i * span / real(s.extent - 1)) +
           real(length - 1) * s.cropStart;
  }

  static Value read(Value x, int64_t axis, Value position) {
    const Value index = cast(position, ElementType::I64);
    return gather(x, {clamp(index, scalarLike(index, 0), extentLike(index, x.extent(axis) - 1))},
                  axis);
  }

  Value nearest(Value x, int64_t axis, Value source, const AxisScale& s) const {
    constexpr size_t kFloor = 2;
    constexpr size_t kCeil = 3;
    size_t mode = choiceOf(node_, "nearest_mode",
                           {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    if (isLegacy_) mode = provablyAtMost(s.from, s.to) ? kFloor : kCeil;
    // A whole scale repeats each element, which needs no indices.
    const std::optional<Dim> times = exactQuotient(s.to, s.from);
    const bool isCentred = transform_ == CoordinateTransform::HalfPixel ||
                           transform_ == CoordinateTransform::PyTorchHalfPixel;
    if (times && s.extent == x.extent(axis) * *times &&
        (isCentred ? mode < kFloor
                   : transform_ == CoordinateTransform::Asymmetric && mode == kFloor)) {
      return repeatInterleave(x, axis, *times);
    }
    if (mode < kFloor) source = source + (mode == 0 ? -0.5 : 0.5);
    return read(x, axis, apply(mode == 0 || mode == kCeil ? Ceil : Floor, {source}));
  }

  Value weightAt(Value offset) const {
    const Value distance = apply(Abs, {offset});
    return radius_ == 1 ? apply(Relu, {scalarLike(distance, 1) - distance})
                        : cubicWeight(distance, node_.number("cubic_coeff_a", -0.75));
  }

  Value interpolate(Value x, int64_t axis, Value source, const AxisScale& s) const {
    Graph& graph = node_.graph();
    // Against aliasing, the filter widens as the axis shrinks.
    const bool widens = node_.flag("antialias") && !provablyAtMost(s.from, s.to);
    const Dim wider = widens ? max(s.from, s.to) : s.to;
    const Dim radius = widens ? ceilDiv(wider * radius_, max(s.to, 1)) : radius_;
    // [elements, taps]
    const Value taps = unsqueeze(apply(Floor, {source}) - real(radius - 1), 1) +
                       cast(iota(graph, radius * 2), ElementType::F64);
    const Value offsets = taps - unsqueeze(source, 1);
    Value weights = weightAt(widens ? offsets * real(s.to) / real(wider) : offsets);
    if (node_.flag("exclude_outside"))
      weights =
          select(equal(taps, clamp(taps, real(0), real(x.extent(axis) - 1))), weights, real(0));
    if (widens || node_.flag("exclude_outside"))
      weights = weights / reduce(ops::Reduction::Sum, weights, {1});
    weights = cast(weights, x.element());
    if (widens) {
      Shape shape = weights.shape();
      shape.resize(x.rank() - axis + 1, 1);
      return squeeze(
          reduce(ops::Reduction::Sum, read(x, axis, taps) * reshape(weights, shape), {axis + 1}),
          axis + 1);
    }
    Value sum;
    for (int64_t tap = 0; tap < 2 * radius_; ++tap) {
      const Value term =
          read(x, axis, pick(taps, 1, tap)) * alongAxis(pick(weights, 1, tap), axis, x.rank());
      sum = sum ? sum + term : term;
    }
    return sum;
  }

  const Node& node_;
  bool isLegacy_;
  int64_t radius_;  // How many elements on each side have a weight; 0 for the nearest alone.
  CoordinateTransform transform_;
};

std::vector<AxisScale> fromScales(const std::vector<double>& scales, Value x, const Axes& axes) {
  if (scales.size() != axes.size())
    fail("{} axes need as many scales, not {}", axes.size(), scales.size());
  std::vector<AxisScale> stretches;
  for (size_t i = 0; i < axes.size(); ++i)
    stretches.push_back(fromScale(scales[i], x.extent(axes[i])));
  return stretches;
}

Value lowerResize(const Node& node) {
  const Value x = node.input(0);
  const Axes axes = normalisedAxes(node.integers("axes", identityPermutation(x.rank())), x.rank());
  // An input that is left out may also be written as an empty tensor.
  const auto isGiven = [&](size_t index) {
    return node.has(index) && product(node.input(index).shape()) != 0;
  };
  const std::array given = {isGiven(1), isGiven(2), isGiven(3)};
  if (given[1] == given[2]) fail("exactly one of scales and sizes must be given");
  std::vector<AxisScale> stretches =
      given[1] ? fromScales(node.constant(2).toReals(), x, axes) : fromSizes(node, x, axes);
  const Resizer resizer(node, false);
  if (resizer.crops()) {
    const std::vector<double> roi = node.constant(1).toReals();
    if (roi.size() != 2 * axes.size())
      fail("roi needs {} entries, not {}", 2 * axes.size(), roi.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      stretches[i].cropStart = roi[i];
      stretches[i].cropEnd = roi[i + axes.size()];
    }
  }
  return resizer.resize(x, axes, stretches);
}

Value lowerUpsample(const Node& node) {
  const Value x = node.input(0);
  std::vector<double> scales;
  if (node.version() < 7 && !node.hasAttribute("scales")) {
    scales = {1, 1, node.number("height_scale"), node.number("width_scale")};
  } else {
    scales = node.version() < 9 ? node.numbers("scales") : node.constant(1).toReals();
  }
  const Axes axes = identityPermutation(x.rank());
  return Resizer(node, true).resize(x, axes, fromScales(scales, x, axes));
}

}  // namespace

Value cubicWeight(Value distance, double a) {
  const Value& d = distance;
  const Value inner = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Value outer = (((d - 5) * d + 8) * d - 4) * a;
  return select(lessOrEqual(d, scalarLike(d, 1)), inner,
                select(less(d, scalarLike(d, 2)), outer, scalarLike(d, 0)));
}

std::vector<Converter> resizeConverters() {
  return {
      {"Upsample", 1, lowerUpsample},
      {"Resize", 10, lowerUpsample},
      {"Resize", 11, lowerResize},
  };
}

}  // namespace mir::onnx
