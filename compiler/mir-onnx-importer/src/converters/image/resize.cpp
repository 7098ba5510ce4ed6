// Resize and Upsample, one axis at a time. The weights depend on one axis only, so they are small.

#include "converters/image/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/quantization/quantization.h"
#include "mir/dims/logic.h"
#include "mir/ir/axes.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/dynamic_extents.h"

namespace mir::onnx {
namespace {

using enum Function;

// The scale of one axis is exactly `to / from`, or else `factor`, and the result has `extent`
// elements.
struct AxisScale {
  Dim to = 1;
  Dim from = 1;
  Value factor = {};  // An f32 scalar, if only a run can tell the scale.
  Dim extent;
  Value cropStart = {};  // Two f64 scalars, unless the whole axis is read.
  Value cropEnd = {};
};

// One element of a short list, as a scalar that reads no more than it depends on. A list often
// mixes constants, such as 1 for the batch and the channels, with numbers from the run.
Value elementAlone(Value list, int64_t index, int depth = 0) {
  Graph& graph = list.graph();
  const Operation& producer = list.producer();
  if (const auto* held = producer.as<ops::Dims>())
    return dims(graph, {held->values[index]}, {}, held->element);
  constexpr int kDeepest = 6;
  const auto isShortList = [](Value operand) {
    return operand.rank() <= 1 && product(operand.shape()).isConstant();
  };
  const bool looksInside = depth < kDeepest && std::all_of(producer.operands().begin(),
                                                           producer.operands().end(), isShortList);
  if (looksInside && producer.as<ops::Concat>() != nullptr) {
    int64_t position = index;
    for (const Value part : producer.operands()) {
      const int64_t length = *part.extent(0).constant();
      if (position < length) return elementAlone(part, position, depth + 1);
      position -= length;
    }
  }
  if (looksInside &&
      (producer.as<ops::Cast>() != nullptr || producer.as<ops::Apply>() != nullptr)) {
    std::vector<Value> scalars;
    for (const Value operand : producer.operands()) {
      const bool isBroadcast = product(operand.shape()) == 1;
      scalars.push_back(elementAlone(operand, isBroadcast ? 0 : index, depth + 1));
    }
    return graph.add(producer.op(), std::move(scalars));
  }
  return pick(reshape(list, {product(list.shape())}), 0, index);
}

// The `count` numbers of an input, as scalars. Those that are known are Constants.
std::vector<Value> readNumbers(const Node& node, size_t index, std::string_view name,
                               int64_t count) {
  const Value given = constantFolded(node.input(index));
  const Dim length = product(given.shape());
  if (provablyDifferent(length, count))
    fail("{} needs {} entries, not {}", name, count, length.toString());
  const Value list = reshape(given, {count});
  std::vector<Value> numbers;
  for (int64_t i = 0; i < count; ++i) numbers.push_back(constantFolded(elementAlone(list, i)));
  return numbers;
}

std::optional<double> knownNumber(Value number) {
  const auto* known = number.definedBy<ops::Constant>();
  return known != nullptr ? std::optional(known->value.toReals()[0]) : std::nullopt;
}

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

// The extent is rounded in f32, as in onnxruntime, which also makes 7 of 10 times 0.7.
AxisScale fromFactor(const Node& node, Value factor, const Dim& extent) {
  const Value size = apply(Floor, {extentLike(factor, extent) * factor});
  return {.factor = factor, .extent = measure(node, size)};
}

std::vector<AxisScale> fromScales(const Node& node, const std::vector<Value>& scales, Value x,
                                  const Axes& axes) {
  Value arePositive;
  for (const Value scale : scales) {
    if (knownNumber(scale)) continue;
    const Value isPositive = less(scalarLike(scale, 0), scale);
    arePositive = arePositive ? logicalAnd(arePositive, isPositive) : isPositive;
  }
  if (arePositive) requireAtRunTime(node, arePositive, "the scales must be positive");
  std::vector<AxisScale> axisScales;
  for (size_t i = 0; i < axes.size(); ++i) {
    const std::optional<double> known = knownNumber(scales[i]);
    const Dim& extent = x.extent(axes[i]);
    axisScales.push_back(known ? fromScale(*known, extent)
                               : fromFactor(node, cast(scales[i], ElementType::F32), extent));
  }
  return axisScales;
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

// A position within `slack` of a half counts as a tie.
Value roundPosition(Value position, Rounding rounding, double slack) {
  if (rounding == Rounding::HalfDown) return apply(Ceil, {position + (-0.5 - slack)});
  if (rounding == Rounding::HalfUp) return apply(Floor, {position + (0.5 + slack)});
  return apply(rounding == Rounding::Up ? Ceil : Floor, {position});
}

Value roundedToF32(Value x) { return cast(cast(x, ElementType::F32), ElementType::F64); }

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
    for (const size_t i : cheapestOrder(axes, axisScales)) {
      const AxisScale& scale = axisScales[i];
      if (!scale.factor && scale.to == scale.from && !scale.cropStart) continue;
      Value source = sourceOf(scale, x.extent(axes[i]));
      if (const Value isKept = isUnchanged(scale))
        source = select(isKept, positions(scale.extent), source);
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
  // Interpolating along the last axis can't use vectors, so it is done where the picture is
  // smaller: last if that shrinks, and otherwise first.
  std::vector<size_t> cheapestOrder(const Axes& axes, const std::vector<AxisScale>& scales) const {
    std::vector<size_t> order(axes.size());
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(), [&](size_t a, size_t b) { return axes[a] < axes[b]; });
    if (radius_ == 0 || order.size() < 2) return order;
    const AxisScale& rows = scales[order[order.size() - 2]];
    if (rows.to.estimate() >= rows.from.estimate()) std::reverse(order.begin(), order.end());
    return order;
  }

  static ElementType workingType(ElementType type) {
    const bool isWideInteger = !isFloat(type) && bytesOf(type) >= 4;
    return type == ElementType::F64 || isWideInteger ? ElementType::F64 : ElementType::F32;
  }

  Value real(const Dim& extent) const {
    return cast(dimValue(node_.graph(), extent), ElementType::F64);
  }

  Value positions(const Dim& extent) const {
    return cast(iota(node_.graph(), extent), ElementType::F64);
  }

  // Whether a run leaves the axis as it is, or null if none does.
  Value isUnchanged(const AxisScale& s) const {
    if (!s.factor && provablyDifferent(s.to, s.from)) return {};
    const Value isUnscaled =
        s.factor ? equal(s.factor, scalarLike(s.factor, 1)) : equal(real(s.to), real(s.from));
    if (!s.cropStart) return isUnscaled;
    const Value isWhole = logicalAnd(equal(s.cropStart, real(0)), equal(s.cropEnd, real(1)));
    return logicalAnd(isUnscaled, isWhole);
  }

  // Divides by the scale, so that a position that is exactly whole or half comes out so. For a
  // factor such as 0.6 that takes the precision in which it was rounded.
  Value unscaled(Value position, const AxisScale& s) const {
    if (!s.factor) return position * real(s.from) / real(s.to);
    return cast(cast(position, ElementType::F32) / s.factor, ElementType::F64);
  }

  // Half-pixel positions, moved by half of what rounding the extent down has cut off the input.
  Value symmetricSource(const AxisScale& s, const Dim& length) const {
    const Value centre = positions(s.extent) + 0.5;
    if (!s.factor)
      return unscaled(centre, s) - 0.5 + real(length * s.to - s.extent * s.from) / real(s.to * 2);
    const Value whole = extentLike(s.factor, length);
    const Value share = extentLike(s.factor, s.extent) / (whole * s.factor);
    const Value offset = cast(whole / 2 * (scalarLike(share, 1) - share), ElementType::F64);
    return roundedToF32(offset + centre / cast(s.factor, ElementType::F64) - 0.5);
  }

  // Where in the input each element of the result lies.
  Value sourceOf(const AxisScale& s, const Dim& length) const {
    const Value i = positions(s.extent);
    const Value centre = unscaled(i + 0.5, s);
    const Value hasOneElement = equal(real(s.extent), real(1));
    switch (transform_) {
      case CoordinateTransform::HalfPixel:
        return centre - 0.5;
      case CoordinateTransform::HalfPixelSymmetric:
        return symmetricSource(s, length);
      case CoordinateTransform::PyTorchHalfPixel:
        return select(hasOneElement, real(0), centre - 0.5);
      case CoordinateTransform::AlignCorners:
        return select(hasOneElement, real(0), i * real(length - 1) / real(s.extent - 1));
      case CoordinateTransform::Asymmetric:
        return unscaled(i, s);
      case CoordinateTransform::HalfPixelForNearest:
        return centre;
      case CoordinateTransform::Crop:
        break;
    }
    const Value start = s.cropStart ? s.cropStart : real(0);
    const Value end = s.cropEnd ? s.cropEnd : real(1);
    const Value span = real(length - 1) * (end - start);
    const Value position =
        select(hasOneElement, span / 2, i * span / real(s.extent - 1)) + real(length - 1) * start;
    // A region's error as an f32 must not decide which of two elements is the nearest.
    return radius_ > 0 ? position : roundedToF32(position);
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
    if (isLegacy_ && s.factor) {
      const Value shrinks = less(s.factor, scalarLike(s.factor, 1));
      return read(x, axis, select(shrinks, apply(Ceil, {source}), apply(Floor, {source})));
    }
    Rounding rounding = readRounding(node_);
    if (isLegacy_) rounding = provablyAtMost(s.from, s.to) ? Rounding::Down : Rounding::Up;
    // A whole scale repeats each element, which needs no indices.
    const std::optional<Dim> times = s.factor ? std::nullopt : exactQuotient(s.to, s.from);
    if (times && s.extent == x.extent(axis) * *times && repeatsEvenly(rounding))
      return repeatInterleave(x, axis, *times);
    // What onnxruntime allows for the error of a division in f32.
    constexpr double kSlack = 1e-6;
    return read(x, axis, roundPosition(source, rounding, s.factor ? kSlack : 0));
  }

  Value weightAt(Value offset) const {
    const Value distance = apply(Abs, {offset});
    return radius_ == 1 ? apply(Relu, {scalarLike(distance, 1) - distance})
                        : cubicWeight(distance, node_.number("cubic_coeff_a", -0.75));
  }

  // Against aliasing, the filter widens as the axis shrinks.
  bool widens(const AxisScale& s) const {
    return node_.flag("antialias") && (s.factor || !provablyAtMost(s.from, s.to));
  }

  struct Filter {
    Dim radius;
    Value narrowing;  // The scale, or 1 if that is less. Null if the filter doesn't widen.
  };

  Filter filterFor(const AxisScale& s) const {
    if (!widens(s)) return {.radius = radius_, .narrowing = {}};
    if (s.factor) {
      const Value narrowing = minimum(cast(s.factor, ElementType::F64), real(1));
      const Dim radius = measure(node_, apply(Ceil, {real(radius_) / narrowing}));
      return {.radius = radius, .narrowing = narrowing};
    }
    const Dim wider = max(s.from, s.to);
    return {.radius = ceilDiv(wider * radius_, max(s.to, 1)),
            .narrowing = real(s.to) / real(wider)};
  }

  Value interpolate(Value x, int64_t axis, Value source, const AxisScale& s) const {
    const auto [radius, narrowing] = filterFor(s);
    // [elements, taps]
    const Value taps =
        unsqueeze(apply(Floor, {source}) - real(radius - 1), 1) + positions(radius * 2);
    const Value offsets = taps - unsqueeze(source, 1);
    Value weights = weightAt(narrowing ? offsets * narrowing : offsets);
    if (node_.flag("exclude_outside"))
      weights =
          select(equal(taps, clamp(taps, real(0), real(x.extent(axis) - 1))), weights, real(0));
    if (narrowing || node_.flag("exclude_outside"))
      weights = weights / reduce(ops::Reduction::Sum, weights, {1});
    weights = cast(weights, x.element());
    const auto aligned = [&](Value perTap) {
      Shape shape = withRank(perTap, 2).shape();
      shape.resize(x.rank() - axis + 1, 1);
      return reshape(perTap, shape);
    };
    // On an axis that stays as it is, a NaN must not reach its neighbours through a weight of 0.
    const Value isKept = isUnchanged(s);
    if (isKept) weights = select(isKept, scalarLike(weights, 1), weights);
    Value terms = read(x, axis, taps) * aligned(weights);
    if (isKept) {
      const Value isOwn = equal(positions(radius * 2), real(radius - 1));
      const Value counts = apply(Or, {apply(Not, {isKept}), isOwn});
      terms = select(aligned(counts), terms, scalarLike(terms, 0));
    }
    return squeeze(reduce(ops::Reduction::Sum, terms, {axis + 1}), axis + 1);
  }

  const Node& node_;
  bool isLegacy_;
  int64_t radius_;
  CoordinateTransform transform_;
};

void readRegion(const Node& node, std::vector<AxisScale>& axisScales) {
  const std::vector<Value> roi = readNumbers(node, kRoi, "roi", 2 * std::ssize(axisScales));
  for (size_t i = 0; i < axisScales.size(); ++i) {
    const Value start = roi[i];
    const Value end = roi[i + axisScales.size()];
    if (knownNumber(start) == 0 && knownNumber(end) == 1) continue;
    axisScales[i].cropStart = cast(start, ElementType::F64);
    axisScales[i].cropEnd = cast(end, ElementType::F64);
  }
}

// Whether the node has scales, and not sizes. The other may also be written as an empty tensor.
bool hasScales(const Node& node) {
  const auto lengthOf = [&](size_t index) {
    return node.has(index) ? product(node.input(index).shape()) : Dim(0);
  };
  const Dim scales = lengthOf(kScales);
  const Dim sizes = lengthOf(kSizes);
  if ((scales == 0) != (sizes == 0)) return scales != 0;
  const bool areScalesGiven = staticExtent(scales, "the length of the scales") != 0;
  if (areScalesGiven == (staticExtent(sizes, "the length of the sizes") != 0))
    fail("exactly one of scales and sizes must be given");
  return areScalesGiven;
}

Value lowerResize(const Node& node) {
  const Value x = node.input(kInput);
  const Axes axes = normalisedAxes(node.integers("axes", identityPermutation(x.rank())), x.rank());
  // The region may be given even if it is not to be used.
  node.optionalInput(kRoi);
  std::vector<AxisScale> axisScales =
      hasScales(node)
          ? fromScales(node, readNumbers(node, kScales, "scales", std::ssize(axes)), x, axes)
          : fromSizes(node, x, axes);
  const Resizer resizer(node, /*isLegacy=*/false);
  if (resizer.crops()) readRegion(node, axisScales);
  return resizer.resize(x, axes, axisScales);
}

std::vector<Value> readUpsampleScales(const Node& node, int64_t rank) {
  if (node.version() >= 9) return readNumbers(node, 1, "scales", rank);
  const bool namesAxes = node.version() < 7 && !node.hasAttribute("scales");
  const std::vector<double> numbers =
      namesAxes ? std::vector<double>{1, 1, node.number("height_scale"), node.number("width_scale")}
                : node.numbers("scales");
  if (std::ssize(numbers) != rank) fail("scales needs {} entries, not {}", rank, numbers.size());
  std::vector<Value> scales;
  for (const double number : numbers)
    scales.push_back(scalar(node.graph(), ElementType::F32, number));
  return scales;
}

Value lowerUpsample(const Node& node) {
  const Value x = node.input(0);
  const Axes axes = identityPermutation(x.rank());
  const std::vector<Value> scales = readUpsampleScales(node, x.rank());
  return Resizer(node, /*isLegacy=*/true).resize(x, axes, fromScales(node, scales, x, axes));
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
