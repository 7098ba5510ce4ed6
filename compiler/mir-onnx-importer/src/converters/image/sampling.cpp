// Operators that read an image at positions that are computed from data.

#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/image/resize.h"
#include "converters/nn/windows.h"
#include "mir/ir/axes.h"
#include "shape_inference/dynamic_extents.h"

namespace mir::onnx {
namespace {

using enum Function;
using enum ElementType;
using ops::Reduction;

// One element along one axis that contributes to a sample.
struct Tap {
  Value position;
  Value weight;
};
using Taps = std::vector<Tap>;

Taps linearTaps(Value position) {
  const Value below = apply(Floor, {position});
  const Value fraction = position - below;
  return {{below, scalarLike(fraction, 1) - fraction}, {below + 1, fraction}};
}

Taps cubicTaps(Value position) {
  constexpr double kCubicCoefficient = -0.75;
  Taps taps;
  for (const double offset : {-1, 0, 1, 2}) {
    const Value at = apply(Floor, {position}) + offset;
    taps.push_back({at, cubicWeight(apply(Abs, {at - position}), kCubicCoefficient)});
  }
  return taps;
}

enum class Interpolation : uint8_t { Nearest, Linear, Cubic };

Interpolation readInterpolation(const Node& node) {
  using enum Interpolation;
  return choiceOf<Interpolation>(node, "mode",
                                 {{"linear", Linear},
                                  {"cubic", Cubic},
                                  {"nearest", Nearest},
                                  {"bilinear", Linear},
                                  {"bicubic", Cubic}});
}

Taps tapsAround(Value position, Interpolation mode) {
  if (mode == Interpolation::Linear) return linearTaps(position);
  if (mode == Interpolation::Cubic) return cubicTaps(position);
  return {{apply(Round, {position}), scalarLike(position, 1)}};
}

Value clampToAxis(Value position, const Dim& extent) {
  return clamp(position, scalarLike(position, 0), extentLike(position, extent - 1));
}

Taps zeroOutside(Taps taps, const Dim& extent) {
  for (auto& [position, weight] : taps)
    weight = select(equal(position, clampToAxis(position, extent)), weight, scalarLike(weight, 0));
  return taps;
}

// `image` is [leading..., spatial..., channel], with an index for each leading axis in `indices`.
// Combines the weighted taps, with positions outside the image moved to its edge, into
// [positions..., channel].
Value sample(Value image, std::vector<Value> indices, std::span<const Taps> axes,
             Function combine = Add, Value weight = {}) {
  if (axes.empty()) return gather(image, indices, 0) * unsqueeze(weight, weight.rank());
  const Dim& extent = image.extent(std::ssize(indices));
  indices.emplace_back();
  Value total;
  for (const Tap& tap : axes[0]) {
    indices.back() = clampToAxis(cast(tap.position, I64), extent);
    const Value part =
        sample(image, indices, axes.subspan(1), combine, weight ? weight * tap.weight : tap.weight);
    total = total ? apply(combine, {total, part}) : part;
  }
  return total;
}

Value widened(Value x) { return cast(x, x.element() == F64 ? F64 : F32); }
Value channelsLast(Value x) { return moveAxis(widened(x), 1, x.rank() - 1); }

// Folds positions into [low, high] as two facing mirrors would.
Value reflect(Value position, Value low, Value high) {
  const Value span = high - low;
  const Value folded = apply(Mod, {position - low, span * 2});
  return select(less(low, high), low + minimum(folded, span * 2 - folded), low);
}

Value lowerGridSample(const Node& node) {
  const Value x = channelsLast(node.input(0));
  const Value grid = cast(inputOfRank(node, 1, x.rank()), x.element());
  const int64_t rank = static_cast<int64_t>(spatialRank(x));
  requireEqual(node, grid.extent(-1), rank, "the grid needs a coordinate for each spatial axis");
  requireEqual(node, grid.extent(0), x.extent(0), "the grid and the input must have one batch");
  const Interpolation mode = readInterpolation(node);
  // A sample is a sum of 4^rank reads.
  constexpr int64_t kMostCubicAxes = 4;
  if (mode == Interpolation::Cubic && rank > kMostCubicAxes)
    fail("cubic sampling is supported for at most {} spatial axes", kMostCubicAxes);
  const std::string padding = choiceOf(node, "padding_mode", {"zeros", "border", "reflection"});
  const bool aligns = node.flag("align_corners");
  std::vector<Taps> axes;
  for (int64_t i = 0; i < rank; ++i) {
    const Dim& extent = x.extent(i + 1);
    const Value given = pick(grid, rank + 1, rank - 1 - i) + 1;
    const Value position =
        aligns ? given / 2 * extentLike(x, extent - 1) : (given * extentLike(x, extent) - 1) / 2;
    Taps taps = tapsAround(position, mode);
    if (padding == "reflection") {
      const double margin = aligns ? 0 : 0.5;
      for (Tap& tap : taps) {
        tap.position =
            reflect(tap.position, scalarLike(x, -margin), extentLike(x, extent - 1) + margin);
      }
    }
    axes.push_back(padding == "zeros" ? zeroOutside(taps, extent) : taps);
  }
  const Value batch = alongAxis(iota(node.graph(), x.extent(0)), 0, rank + 1);
  return cast(moveAxis(sample(x, {batch}, axes), rank + 1, 1), node.input(0).element());
}

Value lowerAffineGrid(const Node& node) {
  const Value theta = widened(inputOfRank(node, 0, 3));
  const Shape size = node.extents(1);
  if (size.size() != 4 && size.size() != 5)
    fail("size must have 4 or 5 entries, not {}", size.size());
  const Shape spatial(size.begin() + 2, size.end());
  const int64_t rank = std::ssize(spatial);
  // Each point as (x, y, [z,] 1).
  std::vector<Value> parts = {filled(node.graph(), theta.element(), spatial, 1)};
  for (int64_t i = 0; i < rank; ++i) {
    const Value twice = cast(positionsAlong(node.graph(), spatial, i), theta.element()) * 2;
    const Value fraction = node.flag("align_corners")
                               ? twice / extentLike(theta, max(spatial[i] - 1, 1))
                               : (twice + 1) / extentLike(theta, spatial[i]);
    parts.insert(parts.begin(), broadcastTo(fraction - 1, spatial));
  }
  const Value points = reshape(stack(parts, rank), {product(spatial), rank + 1});
  Shape shape = concatShapes({theta.extent(0)}, spatial);
  shape.emplace_back(rank);
  return cast(reshape(fullyConnected(points, transposeMatrices(theta)), shape),
              node.input(0).element());
}

Dim largestCount(const Node& node, Value counts) {
  return measure(node, maximum(reduce(Reduction::Max, counts, identityPermutation(counts.rank())),
                               scalarLike(counts, 1)));
}

// The samples of regions of interest lie along [roi, row, column, sample's row, sample's column].
constexpr int64_t kRoiRank = 5;
constexpr int64_t kBinAxis = 1;
constexpr int64_t kSampleAxis = 3;

Value perRoi(Value vector) { return alongAxis(vector, 0, kRoiRank); }

// 0, 1, 2... along one of those axes, in like's element type.
Value countAlong(Value like, const Dim& extent, int64_t axis) {
  return cast(alongAxis(iota(like.graph(), extent), axis, kRoiRank), like.element());
}

Value withChannelAxis(Value x) { return unsqueeze(withRank(x, kRoiRank), kRoiRank); }

Value reduceSamples(Reduction kind, Value x) {
  return reduce(kind, x, {kSampleAxis, kSampleAxis + 1});
}

// [roi, row, column, 1, 1, channel] -> [roi, channel, row, column].
Value channelsFirst(Value pooled) {
  return moveAxis(squeeze(squeeze(pooled, kSampleAxis + 1), kSampleAxis), 3, 1);
}

Value lowerRoiAlign(const Node& node) {
  Graph& graph = node.graph();
  const Value x = channelsLast(inputOfRank(node, 0, 4));
  const bool isCentred =
      node.version() >= 16 && choiceOf(node, "coordinate_transformation_mode",
                                       {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Value rois = cast(inputOfRank(node, 1, 2), x.element()) * node.number("spatial_scale", 1) -
                     (isCentred ? 0.5 : 0);
  const int64_t ratio = node.integer("sampling_ratio", 0);
  const Extents bins = {node.integer("output_height", 1), node.integer("output_width", 1)};
  const Value zero = scalarLike(x, 0);
  std::vector<Taps> axes;
  Value count = scalarLike(x, 1);
  Value isSample = scalar(graph, Bool, 1);
  for (const int64_t i : {0, 1}) {
    const Dim& extent = x.extent(i + 1);
    // A region is (x1, y1, x2, y2), and the rows come first here.
    const Value start = perRoi(pick(rois, 1, 1 - i));
    const Value length = perRoi(pick(rois, 1, 3 - i)) - start;
    const Value bin =
        (isCentred ? length : maximum(length, scalarLike(x, 1))) / static_cast<double>(bins[i]);
    const Value samples = ratio > 0 ? extentLike(x, ratio) : apply(Ceil, {bin});
    const Dim mostSamples = ratio > 0 ? ratio : largestCount(node, samples);
    const Value steps = countAlong(x, mostSamples, kSampleAxis + i);
    const Value position = start + countAlong(x, bins[i], kBinAxis + i) * bin +
                           (steps + 0.5) * bin / maximum(samples, scalarLike(x, 1));
    const Value isNear = equal(position, clamp(position, scalarLike(x, -1), extentLike(x, extent)));
    Taps taps = linearTaps(clampToAxis(position, extent));
    for (Tap& tap : taps) tap.weight = select(isNear, tap.weight, zero);
    axes.push_back(std::move(taps));
    isSample = logicalAnd(isSample, less(steps, samples));
    count = count * maximum(samples, scalarLike(x, 1));
  }
  const bool isMax = choiceOf(node, "mode", {"avg", "max"}) == "max";
  const Value values = sample(x, {perRoi(node.input(2))}, axes, isMax ? Max : Add);
  const Value flags = withChannelAxis(isSample);
  Value y;
  if (isMax) {
    const Value largest =
        reduceSamples(Reduction::Max, select(flags, values, scalarLike(x, -HUGE_VAL)));
    y = select(reduceSamples(Reduction::Max, flags), largest, zero);
  } else {
    const Value sum = reduceSamples(Reduction::Sum, select(flags, values, scalarLike(x, 0)));
    y = sum / withChannelAxis(count);
  }
  return cast(channelsFirst(y), node.input(0).element());
}

Value lowerMaxRoiPool(const Node& node) {
  Graph& graph = node.graph();
  const Value x = channelsLast(inputOfRank(node, 0, 4));
  const Value rois = cast(inputOfRank(node, 1, 2), x.element());
  const Extents bins = spatialList(node, "pooled_shape", 2, 1);
  // A region is (batch, x1, y1, x2, y2). Its corners are rounded half away from zero.
  const auto corner = [&](int64_t column) {
    const Value exact = perRoi(pick(rois, 1, column)) * node.number("spatial_scale", 1);
    return apply(Sign, {exact}) * apply(Floor, {apply(Abs, {exact}) + 0.5});
  };
  std::vector<Value> indices = {cast(perRoi(pick(rois, 1, 0)), I64)};
  Value isInBin = scalar(graph, Bool, 1);
  for (const int64_t i : {0, 1}) {
    const Value start = corner(2 - i);
    const Value bin =
        maximum(corner(4 - i) - start + 1, scalarLike(x, 1)) / static_cast<double>(bins[i]);
    const auto binNumbers = [&] { return countAlong(x, bins[i], kBinAxis + i); };
    const Value first =
        clampToAxis(apply(Floor, {binNumbers() * bin}) + start, x.extent(i + 1) + 1);
    const Value end =
        clampToAxis(apply(Ceil, {(binNumbers() + 1) * bin}) + start, x.extent(i + 1) + 1);
    const Value position = first + countAlong(x, largestCount(node, end - first), kSampleAxis + i);
    isInBin = logicalAnd(isInBin, less(position, end));
    indices.push_back(clampToAxis(cast(position, I64), x.extent(i + 1)));
  }
  const Value flags = unsqueeze(isInBin, kRoiRank);
  const Value largest =
      reduceSamples(Reduction::Max, select(flags, gather(x, indices, 0), scalarLike(x, -HUGE_VAL)));
  const Value y = select(reduceSamples(Reduction::Max, flags), largest, scalarLike(x, 0));
  return cast(channelsFirst(y), node.input(0).element());
}

// The samples lie along [batch, offset group, tap, place], and a product does the rest.
Value lowerDeformConv(const Node& node) {
  enum Input : uint8_t { kInput, kWeights, kOffsets, kBias, kMask };
  Graph& graph = node.graph();
  const Value x = widened(node.input(kInput));
  const Value weights = widened(inputOfRank(node, kWeights, x.rank()));
  const std::span<const Dim> kernel = spatialShape(weights);
  const ops::Window window = readWindow(node, spatialShape(x), kernel);
  const Shape counts = windowCounts(window, spatialShape(x), kernel);
  const int64_t rank = std::ssize(kernel);
  const Dim& batch = x.extent(0);
  const Dim offsetGroups = node.integer("offset_group", 1);
  const Dim taps = product(kernel);
  const Dim places = product(counts);
  const Shape sampleShape = {batch, offsetGroups, taps, places};
  const Value offsets =
      reshape(widened(node.input(kOffsets)), {batch, offsetGroups, taps, rank, places});
  std::vector<Taps> axes;
  for (const Value regular : tapPositions(graph, window, kernel, counts)) {
    const int64_t i = std::ssize(axes);
    const Value everywhere = broadcastTo(regular - dimValue(graph, window.padsBefore[i]),
                                         concatShapes({kernel.begin(), kernel.end()}, counts));
    const Value position =
        cast(reshape(everywhere, {taps, places}), x.element()) + pick(offsets, 3, i);
    axes.push_back(zeroOutside(linearTaps(position), x.extent(i + 2)));
  }
  const Value grouped = reshape(
      x, concatShapes({batch, offsetGroups, floorDiv(x.extent(1), offsetGroups)}, spatialShape(x)));
  const Value mask = node.has(kMask) ? reshape(widened(node.input(kMask)), sampleShape) : Value();
  const std::vector<Value> leading = {positionsAlong(graph, sampleShape, 0),
                                      positionsAlong(graph, sampleShape, 1)};
  const Value samples = sample(moveAxis(grouped, 2, rank + 2), leading, axes, Add, mask);
  const Dim groups = node.integer("group", 1);
  const Dim depth = weights.extent(1) * taps;
  const Value mixed =
      fullyConnected(reshape(weights, {groups, floorDiv(weights.extent(0), groups), depth}),
                     reshape(moveAxis(samples, 4, 2), {batch, groups, depth, places}));
  Value y = reshape(mixed, concatShapes({batch, weights.extent(0)}, counts));
  if (node.has(kBias))
    y = y + requireBroadcastable(alongAxis(widened(node.input(kBias)), 1, y.rank()), y.shape());
  return cast(y, node.input(kInput).element());
}

}  // namespace

std::vector<Converter> samplingConverters() {
  return {
      {"GridSample", 16, lowerGridSample}, {"AffineGrid", 20, lowerAffineGrid},
      {"RoiAlign", 10, lowerRoiAlign},     {"MaxRoiPool", 1, lowerMaxRoiPool},
      {"DeformConv", 19, lowerDeformConv},
  };
}

}  // namespace mir::onnx
