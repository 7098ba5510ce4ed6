// Resize and Upsample, one axis at a time. The weights depend on one axis only, so they are small.

#include "converters/image/resize.h"

#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/quantization/quantization.h"
#include "mir/dims/logic.h"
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

struct Fraction {
  int64_t numerator;
  int64_t denominator;

  float rounded() const {
    return static_cast<float>(static_cast<double>(numerator) / static_cast<double>(denominator));
  }
};

// The first convergent of the continued fraction that rounds to `value`.
Fraction simplestFraction(double value) {
  Fraction previous = {0, 1};
  Fraction current = {1, 0};
  double rest = value;
  do {
    const auto whole = static_cast<int64_t>(rest);
    const Fraction next = {whole * current.numerator + previous.numerator,
                           whole * current.denominator + previous.denominator};
    previous = current;
    current = next;
    rest = 1 / (rest - static_cast<double>(whole));
  } while (std::isfinite(rest) && current.rounded() != static_cast<float>(value));
  return current;
}

// The float 0.7 is a little under 7/10, and whoever wrote it expects 10 elements to become 7.
AxisScale fromScale(double scale, const Dim& extent) {
  constexpr double kLargestScale = 0x1p30;
  const bool isInRange = scale > 1 / kLargestScale && scale < kLargestScale;
  if (!isInRange) fail("the scale {} is out of range", scale);
  const auto [to, from] = simplestFraction(scale);
  return {.to = to, .from = from, .extent = floorDiv(extent * to, from)};
}

// The inputs of Resize from opset 11.
enum ResizeInput : uint8_t { kInput, kRoi, kScales, kSizes };

std::vector<AxisScale> fromSizes(const Node& node, Value x, const Axes& axes) {
  const Shape sizes = node.extents(kSizes);
  if (sizes.size() != axes.size())
    fail("{} axes need as many sizes, not {}", axes.size(), sizes.size());
  std::vector<AxisScale> axisScales;
  for (size_t i = 0; i < axes.size(); ++i)
    axisScales.push_back({.to = sizes[i], .from = x.extent(axes[i]), .extent = sizes[i]});
  const std::string policy =
      choiceOf(node, "keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || axes.empty()) return axisScales;
  AxisScale best = axisScales[0];
  for (const AxisScale& other : axisScales) {
    const Dim lead = other.to * best.from - best.to * other.from;
    const Dim isBetter = policy == "not_larger" ? isLess(lead, 0) : isLess(0, lead);
    best = {.to = choose(isBetter, other.to, best.to),
            .from = choose(isBetter, other.from, best.from)};
  }
  for (AxisScale& scale : axisScales) {
    const Dim rounded = floorDiv(scale.from * best.to * 2 + best.from, best.from * 2);
    scale = {.to = best.to, .from = best.from, .extent = rounded};
  }
  return axisScales;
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

CoordinateTransform readTransform(const Node& node) {
  using enum CoordinateTransform;
  return choiceOf<CoordinateTransform>(node, "coordinate_transformation_mode",
                                       {{"half_pixel", HalfPixel},
                                        {"half_pixel_symmetric", HalfPixelSymmetric},
                                        {"pytorch_half_pixel", PyTorchHalfPixel},
                                        {"align_corners", AlignCorners},
                                        {"asymmetric", Asymmetric},
                                        {"tf_half_pixel_for_nn", HalfPixelForNearest},
                                        {"tf_crop_and_resize", Crop}});
}

// How many elements on each side have a weight; 0 for the nearest alone.
int64_t readRadius(const Node& node) {
  return choiceOf<int64_t>(node, "mode",
                           {{"nearest", 0}, {"linear", 1}, {"cubic", 2}, {"bilinear", 1}});
}

enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up };

Rounding readRounding(const Node& node) {
  using enum Rounding;
  return choiceOf<Rounding>(node, "nearest_mode",
                            {{"round_prefer_floor", HalfDown},
                             {"round_prefer_ceil", HalfUp},
                             {"floor", Down},
                             {"ceil", Up}});
}

Value roundPosition(Value position, Rounding rounding) {
  if (rounding == Rounding::HalfDown) return apply(Ceil, {position + -0.5});
  if (rounding == Rounding::HalfUp) return apply(Floor, {position + 0.5});
  return apply(rounding == Rounding::Up ? Ceil : Floor, {position});
}

class Resizer {
 public:
  Resizer(const Node& node, bool isLegacy)
      : node_(node),
        isLegacy_(isLegacy),
        radius_(readRadius(node)),
        transform_(isLegacy ? CoordinateTransform::Asymmetric : readTransform(node)) {}

  bool crops() const { return transform_ == CoordinateTransform::Crop; }

  Value resize(Value x, const Axes& axes, const std::vector<AxisScale>& axisScales) const {
    const ElementType type = x.element();
    if (radius_ > 0) x = cast(x, workingType(type));
    Value isInside;
    for (size_t i = 0; i < axes.size(); ++i) {
      const AxisScale& scale = axisScales[i];
      if (scale.to == scale.from && scale.cropStart == 0 && scale.cropEnd == 1) continue;
      const Value source = sourceOf(scale, x.extent(axes[i]));
      if (crops()) {
        const Value within = equal(source, clamp(source, real(0), real(x.extent(axes[i]) - 1)));
        const Value flags = alongAxis(within, axes[i], x.rank());
        isInside = isInside ? logicalAnd(isInside, flags) : flags;
      }
      x = radius_ > 0 ? interpolate(x, axes[i], source, scale) : nearest(x, axes[i], source, scale);
    }
    if (isInside) x = select(isInside, x, scalarLike(x, node_.number("extrapolation_value", 0)));
    return isInteger(type) && radius_ > 0 ? saturate(x, type) : cast(x, type);
  }

 private:
  static ElementType workingType(ElementType type) {
    const bool isWideInteger = !isFloat(type) && bytesOf(type) >= 4;
    return type == ElementType::F64 || isWideInteger ? ElementType::F64 : ElementType::F32;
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

  // Whether a whole scale reads each element equally often.
  bool repeatsEvenly(Rounding rounding) const {
    using enum CoordinateTransform;
    if (transform_ == HalfPixel || transform_ == PyTorchHalfPixel)
      return rounding == Rounding::HalfDown || rounding == Rounding::HalfUp;
    return transform_ == Asymmetric && rounding == Rounding::Down;
  }

  Value nearest(Value x, int64_t axis, Value source, const AxisScale& s) const {
    Rounding rounding = readRounding(node_);
    if (isLegacy_) rounding = provablyAtMost(s.from, s.to) ? Rounding::Down : Rounding::Up;
    // A whole scale repeats each element, which needs no indices.
    const std::optional<Dim> times = exactQuotient(s.to, s.from);
    if (times && s.extent == x.extent(axis) * *times && repeatsEvenly(rounding))
      return repeatInterleave(x, axis, *times);
    return read(x, axis, roundPosition(source, rounding));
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
      const Value terms = read(x, axis, taps) * reshape(weights, shape);
      return squeeze(reduce(ops::Reduction::Sum, terms, {axis + 1}), axis + 1);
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
  int64_t radius_;
  CoordinateTransform transform_;
};

std::vector<AxisScale> fromScales(const std::vector<double>& scales, Value x, const Axes& axes) {
  if (scales.size() != axes.size())
    fail("{} axes need as many scales, not {}", axes.size(), scales.size());
  std::vector<AxisScale> axisScales;
  for (size_t i = 0; i < axes.size(); ++i)
    axisScales.push_back(fromScale(scales[i], x.extent(axes[i])));
  return axisScales;
}

Value lowerResize(const Node& node) {
  const Value x = node.input(kInput);
  const Axes axes = normalisedAxes(node.integers("axes", identityPermutation(x.rank())), x.rank());
  // An input that is left out may also be written as an empty tensor.
  const auto isGiven = [&](size_t index) {
    return node.has(index) && product(node.input(index).shape()) != 0;
  };
  // The region may be given even if it is not to be used.
  node.optionalInput(kRoi);
  const bool hasScales = isGiven(kScales);
  if (hasScales == isGiven(kSizes)) fail("exactly one of scales and sizes must be given");
  std::vector<AxisScale> axisScales =
      hasScales ? fromScales(node.constant(kScales).toReals(), x, axes) : fromSizes(node, x, axes);
  const Resizer resizer(node, /*isLegacy=*/false);
  if (resizer.crops()) {
    const std::vector<double> roi = node.constant(kRoi).toReals();
    if (roi.size() != 2 * axes.size())
      fail("roi needs {} entries, not {}", 2 * axes.size(), roi.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      axisScales[i].cropStart = roi[i];
      axisScales[i].cropEnd = roi[i + axes.size()];
    }
  }
  return resizer.resize(x, axes, axisScales);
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
  return Resizer(node, /*isLegacy=*/true).resize(x, axes, fromScales(scales, x, axes));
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
