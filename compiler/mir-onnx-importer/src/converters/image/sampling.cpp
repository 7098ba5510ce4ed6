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

// The elements that contribute to each sample, as one spatial axis sees them. A first axis counts
// the taps, which are all the combinations of the spatial axes' neighbours.
struct Taps {
  Value position;
  Value weight;
  Value counts = {};  // False leaves a tap out. Null takes all.
};

// For spatial axis `axis` of `rank`.
Taps tapsAround(Value position, Interpolation mode, int64_t axis, int64_t rank) {
  if (mode == Interpolation::Nearest)
    return {unsqueeze(apply(Round, {position}), 0), scalarLike(position, 1)};
  const int64_t width = mode == Interpolation::Linear ? 2 : 4;
  const Shape combinations(rank, width);
  const Value neighbours =
      broadcastTo(positionsAlong(position.graph(), combinations, axis), combinations);
  const Value steps =
      alongAxis(cast(flattenFrom(neighbours, 0), position.element()), 0, position.rank() + 1);
  const Value below = apply(Floor, {position});
  if (mode == Interpolation::Linear) {
    const Value fraction = position - below;
    return {below + steps, select(cast(steps, Bool), fraction, scalarLike(fraction, 1) - fraction)};
  }
  constexpr double kCubicCoefficient = -0.75;
  const Value at = below + (steps - 1);
  return {at, cubicWeight(apply(Abs, {at - position}), kCubicCoefficient)};
}

Value clampToAxis(Value position, const Dim& extent) {
  return clamp(position, scalarLike(position, 0), extentLike(position, extent - 1));
}

Taps zeroOutside(Taps taps, const Dim& extent) {
  taps.counts = equal(taps.position, clampToAxis(taps.position, extent));
  return taps;
}

// `image` is [leading..., spatial..., channel], with an index for each leading axis in `indices`.
// Gives [tap, positions..., channel], with positions outside the image moved to its edge, and
// `absent` for a tap that is left out.
Value weightedTaps(Value image, std::vector<Value> indices, std::span<const Taps> axes,
                   double absent = 0, Value weight = {}) {
  Value counts;
  for (const Taps& taps : axes) {
    indices.push_back(clampToAxis(cast(taps.position, I64), image.extent(std::ssize(indices))));
    weight = weight ? weight * taps.weight : taps.weight;
    if (taps.counts) counts = counts ? logicalAnd(counts, taps.counts) : taps.counts;
  }
  const Value terms = gather(image, indices, 0) * unsqueeze(weight, weight.rank());
  if (!counts) return terms;
  return select(unsqueeze(counts, counts.rank()), terms, scalarLike(terms, absent));
}

Value sumOfTaps(Value terms) { return squeeze(reduce(Reduction::Sum, terms, {0}), 0); }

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
    Taps taps = tapsAround(position, mode, i, rank);
    if (padding == "reflection") {
      const double margin = aligns ? 0 : 0.5;
      taps.position =
          reflect(taps.position, scalarLike(x, -margin), extentLike(x, extent - 1) + margin);
    }
    axes.push_back(padding == "zeros" ? zeroOutside(taps, extent) : taps);
  }
  const Value batch = alongAxis(iota(node.graph(), x.extent(0)), 0, rank + 1);
  const Value samples = sumOfTaps(weightedTaps(x, {batch}, axes));
  return cast(moveAxis(samples, rank + 1, 1), node.input(0).element());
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
    Taps taps = tapsAround(clampToAxis(position, extent), Interpolation::Linear, i, 2);
    taps.weight = select(isNear, taps.weight, zero);
    taps.counts = less(steps, samples);
    axes.push_back(taps);
    count = count * maximum(samples, scalarLike(x, 1));
  }
  const bool isMax = choiceOf(node, "mode", {"avg", "max"}) == "max";
  const Value terms = weightedTaps(x, {perRoi(node.input(2))}, axes, isMax ? -HUGE_VAL : 0);
  const Axes tapsAndSamples = {0, kSampleAxis + 1, kSampleAxis + 2};
  Value y = squeeze(reduce(isMax ? Reduction::Max : Reduction::Sum, terms, tapsAndSamples), 0);
  if (isMax) {
    const Value isSample = withChannelAxis(logicalAnd(axes[0].counts, axes[1].counts));
    y = select(reduceSamples(Reduction::Max, isSample), y, zero);
  } else {
    y = y / withChannelAxis(count);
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
    const Taps neighbours = tapsAround(position, Interpolation::Linear, i, rank);
    axes.push_back(zeroOutside(neighbours, x.extent(i + 2)));
  }
  const Value grouped = reshape(
      x, concatShapes({batch, offsetGroups, floorDiv(x.extent(1), offsetGroups)}, spatialShape(x)));
  const Value mask = node.has(kMask) ? reshape(widened(node.input(kMask)), sampleShape) : Value();
  const std::vector<Value> leading = {positionsAlong(graph, sampleShape, 0),
                                      positionsAlong(graph, sampleShape, 1)};
  const Value samples =
      sumOfTaps(weightedTaps(moveAxis(grouped, 2, rank + 2), leading, axes, 0, mask));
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
