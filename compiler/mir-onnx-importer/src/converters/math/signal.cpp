// Fourier transforms, their windows, and mel filters.

#include <numbers>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"

namespace mir::onnx {
namespace {

using enum Function;
using enum ElementType;

Dim scalarExtent(const Node& node, size_t index) {
  const Shape values = node.extents(index);
  if (values.size() != 1) fail("input {} must be one number, not {}", index, toString(values));
  return values[0];
}

// Cuts the axis short, or fills it up with zeros.
Value resized(Value x, int64_t axis, const Dim& extent) {
  const Dim kept = min(x.extent(axis), extent);
  return padWithConstant(slice(x, axis, 0, kept), axis, 0, extent - kept, scalarLike(x, 0));
}

// x is [..., length, 1 or 2].
Value transform(Value x, bool inverse) {
  return x.graph().add(ops::Fourier{inverse}, {resized(x, x.rank() - 1, 2)});
}

Value oneSided(Value spectrum) {
  return slice(spectrum, spectrum.rank() - 2, 0, floorDiv(spectrum.extent(-2), 2) + 1);
}

// The upper half of a real signal's spectrum mirrors the lower, conjugated.
Value wholeSpectrum(Value half, const Dim& length) {
  Graph& graph = half.graph();
  const int64_t axis = half.rank() - 2;
  const Value bins = iota(graph, length);
  const Value mirrored = dimValue(graph, length) - bins;
  const Value known = resized(resized(half, axis, floorDiv(length, 2) + 1), axis + 1, 2);
  const Value values = gather(known, {minimum(bins, mirrored)}, axis);
  const Value isNegated =
      logicalAnd(unsqueeze(less(mirrored, bins), 1), cast(iota(graph, 2), Bool));
  return select(isNegated, apply(Neg, {values}), values);
}

Value lowerDft(const Node& node) {
  const Value given = node.input(0);
  int64_t axis = node.version() < 20 ? node.integer("axis", 1) : -2;
  if (node.has(2)) axis = constantInteger(node, 2);
  axis = normalisedAxis(axis, given.rank());
  const int64_t last = given.rank() - 2;
  if (axis > last)
    fail("the last axis holds the real and imaginary parts, and can't be transformed");
  const Value x = cast(moveAxis(given, axis, last), accumulatorOf(given.element()));
  const bool inverse = node.flag("inverse");
  const bool isOneSided = node.flag("onesided");
  Dim length = inverse && isOneSided ? (x.extent(last) - 1) * 2 : x.extent(last);
  if (node.has(1)) length = scalarExtent(node, 1);

  const Value whole = inverse && isOneSided ? wholeSpectrum(x, length) : resized(x, last, length);
  Value y = transform(whole, inverse);
  if (isOneSided) y = inverse ? slice(y, last + 1, 0, 1) : oneSided(y);
  if (inverse) y = y / extentLike(y, length);
  return cast(moveAxis(y, last, axis), given.element());
}

Value lowerStft(const Node& node) {
  enum Input : uint8_t { kSignal, kFrameStep, kWindow, kFrameLength };
  Graph& graph = node.graph();
  const Value signal = node.input(kSignal).rank() == 2 ? unsqueeze(node.input(kSignal), 2)
                                                       : inputOfRank(node, kSignal, 3);
  const Dim step = scalarExtent(node, kFrameStep);
  graph.require({1, Requirement::Relation::AtMost, step, "frame_step must be positive"});
  Dim length = node.has(kFrameLength) ? scalarExtent(node, kFrameLength) : signal.extent(1);
  if (node.has(kWindow)) {
    if (node.has(kFrameLength))
      requireEqual(node, inputOfRank(node, kWindow, 1).extent(0), length,
                   "the window must be as long as a frame");
    length = inputOfRank(node, kWindow, 1).extent(0);
  }
  const Value starts =
      iota(graph, floorDiv(signal.extent(1) - length, step) + 1) * dimValue(graph, step);
  Value frames = gather(signal, {unsqueeze(starts, 1) + iota(graph, length)}, 1);
  if (node.has(kWindow)) frames = frames * unsqueeze(node.input(kWindow), 1);
  const Value spectra = transform(frames, /*inverse=*/false);
  return node.flag("onesided", true) ? oneSided(spectra) : spectra;
}

// c0 + c1 cos(t) + c2 cos(2t)..., as t goes once round.
Value cosineWindow(const Node& node, const std::vector<double>& coefficients) {
  const Dim size = scalarExtent(node, 0);
  const Value steps = cast(iota(node.graph(), size), F64);
  const Value angles = steps * (2 * std::numbers::pi) /
                       extentLike(steps, node.flag("periodic", true) ? size : size - 1);
  Value sum = scalarLike(steps, coefficients[0]);
  for (size_t i = 1; i < coefficients.size(); ++i)
    sum = sum + apply(Cos, {angles * static_cast<double>(i)}) * coefficients[i];
  return cast(sum, node.elementType("output_datatype", F32));
}

Value lowerHammingWindow(const Node& node) {
  if (node.version() < 29) return cosineWindow(node, {25.0 / 46, -21.0 / 46});
  return cosineWindow(node, {node.number("alpha", 0.54F), -node.number("beta", 0.46F)});
}

// Triangles whose corners are evenly spaced in mel, and rounded down to whole bins.
Value lowerMelWeightMatrix(const Node& node) {
  enum Input : uint8_t { kMelBins, kDftLength, kSampleRate, kLowestHertz, kHighestHertz };
  constexpr double kBreakHertz = 700;
  Graph& graph = node.graph();
  const Dim filters = scalarExtent(node, kMelBins);
  const Dim length = scalarExtent(node, kDftLength);
  const auto number = [&](size_t index) { return cast(reshape(node.input(index), {}), F64); };
  // The factor of the mel scale cancels.
  const Value low = apply(Log1p, {number(kLowestHertz) / kBreakHertz});
  const Value step =
      (apply(Log1p, {number(kHighestHertz) / kBreakHertz}) - low) / extentLike(low, filters + 2);
  const Value hertz =
      apply(Expm1, {cast(iota(graph, filters + 2), F64) * step + low}) * kBreakHertz;
  const Value corners = apply(Floor, {hertz * extentLike(low, length + 1) / number(kSampleRate)});
  const Value left = slice(corners, 0, 0, filters);
  const Value centre = slice(corners, 0, 1, filters);
  const Value right = slice(corners, 0, 2, filters);
  const Value bins = cast(unsqueeze(iota(graph, floorDiv(length, 2) + 1), 1), F64);
  const Value slope = select(less(bins, centre), (bins - left) / (centre - left),
                             (right - bins) / (right - centre));
  const Value sides =
      select(logicalAnd(less(left, bins), less(bins, right)), slope, scalarLike(low, 0));
  return cast(select(equal(bins, centre), scalarLike(low, 1), sides),
              node.elementType("output_datatype", F32));
}

}  // namespace

std::vector<Converter> signalConverters() {
  return {
      {"DFT", 17, lowerDft},
      {"STFT", 17, lowerStft},
      {"HannWindow", 17,
       [](const Node& n) {
         return cosineWindow(n, {0.5, -0.5});
       }},
      {"HammingWindow", 17, lowerHammingWindow},
      {"BlackmanWindow", 17,
       [](const Node& n) {
         return cosineWindow(n, {0.42, -0.5, 0.08});
       }},
      {"MelWeightMatrix", 17, lowerMelWeightMatrix},
  };
}

}  // namespace mir::onnx
