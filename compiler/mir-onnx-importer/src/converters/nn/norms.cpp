#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/ir/axes.h"

namespace mir::onnx {
namespace {

using ops::Reduction;

// Normalises over the axes from `axis` on, without weight or bias.
Value normalise(Value x, int64_t axis, double epsilon, bool centered) {
  if (axis < 0) fail("a scalar can't be normalised");
  return reshape(x.graph().add(ops::Norm{epsilon, centered}, {flattenFrom(x, axis)}), x.shape());
}

// y * weight + bias, from the inputs at these positions; the bias is optional.
Value affine(const Node& node, Value y, size_t weight, std::optional<size_t> bias) {
  y = cast(y, node.input(weight).element()) * requireBroadcastable(node.input(weight), y.shape());
  return bias && node.has(*bias) ? y + requireBroadcastable(node.input(*bias), y.shape()) : y;
}

Value perChannel(const Node& node, size_t index, Value like) {
  return requireBroadcastable(alongAxis(node.input(index), 1, like.rank()), like.shape());
}

Value inverseDeviation(Value deviation, const Axes& axes, double epsilon) {
  const Value variance = reduce(Reduction::Mean, deviation * deviation, axes);
  return scalarLike(variance, 1) / apply(Function::Sqrt, {variance + epsilon});
}

Results lowerLayerNorm(const Node& node, bool centered) {
  const Value x = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", -1), x.rank());
  const double epsilon = node.number("epsilon", 1e-5F);
  Results results = affine(node, normalise(x, axis, epsilon, centered), 1,
                           centered ? std::optional<size_t>(2) : std::nullopt);
  if (node.outputCount() == 1) return results;

  const Axes axes = axesFrom(x, axis);
  const Value stashed = cast(x, node.elementType("stash_type", ElementType::F32));
  if (centered) results.push_back(reduce(Reduction::Mean, stashed, axes));
  results.push_back(inverseDeviation(centered ? stashed - results[1] : stashed, axes, epsilon));
  return results;
}

Axes allButChannel(Value x) {
  Axes axes = identityPermutation(x.rank());
  std::erase(axes, 1);
  return axes;
}

Results lowerBatchNorm(const Node& node) {
  const Value x = cast(node.input(0), accumulatorOf(node.input(0).element()));
  const auto statistic = [&](size_t index) {
    const Value given = node.input(index);
    // Before opset 9, spatial=0 gave each position its own statistics.
    return cast(given.rank() > 1 || x.rank() == 1 ? requireBroadcastable(given, x.shape())
                                                  : perChannel(node, index, x),
                x.element());
  };
  const bool isTraining = node.flag("training_mode");
  const Value mean = isTraining ? reduce(Reduction::Mean, x, allButChannel(x)) : statistic(3);
  const Value deviation = x - mean;
  const Value variance =
      isTraining ? reduce(Reduction::Mean, deviation * deviation, allButChannel(x)) : statistic(4);
  const Value scale =
      statistic(1) / apply(Function::Sqrt, {variance + node.number("epsilon", 1e-5F)});
  const Value y = cast(deviation * scale + statistic(2), node.input(0).element());
  if (!isTraining) return y;
  const auto running = [&](size_t index, Value current) {
    const double momentum = node.number("momentum", 0.9F);
    const Value next = statistic(index) * momentum + current * (1 - momentum);
    return cast(reshape(next, node.input(index).shape()), node.input(index).element());
  };
  return {y, running(3, mean), running(4, variance)};
}

Value lowerMeanVarianceNorm(const Node& node) {
  const Value x = cast(node.input(0), accumulatorOf(node.input(0).element()));
  Axes axes = normalisedAxes(node.integers("axes", Axes{0, 2, 3}), x.rank());
  if (axes.empty()) axes = identityPermutation(x.rank());
  const Value deviation = x - reduce(Reduction::Mean, x, axes);
  const Value standardDeviation =
      apply(Function::Sqrt, {reduce(Reduction::Mean, deviation * deviation, axes)});
  return cast(deviation / (standardDeviation + node.number("epsilon", 1e-9F)),
              node.input(0).element());
}

Value lowerLpNorm(const Node& node) {
  const Value x = cast(node.input(0), accumulatorOf(node.input(0).element()));
  const Axes axes = {normalisedAxis(node.integer("axis", -1), x.rank())};
  const int64_t p = node.integer("p", 2);
  if (p != 1 && p != 2) fail("p is {}, but must be 1 or 2", p);
  const Value sum = reduce(Reduction::Sum, p == 1 ? apply(Function::Abs, {x}) : x * x, axes);
  const Value norm = p == 1 ? sum : apply(Function::Sqrt, {sum});
  return cast(select(equal(norm, scalarLike(x, 0)), norm, x / norm), node.input(0).element());
}

Value normaliseGroups(const Node& node, const Dim& groups) {
  const Value x = node.input(0);
  const Dim size = floorDiv(x.extent(1), groups) * product(std::span(x.shape()).subspan(2));
  return normalise(reshape(x, {x.extent(0), groups, size}), 2, node.number("epsilon", 1e-5F), true);
}

Value inputWithChannels(const Node& node) {
  const Value x = node.input(0);
  if (x.rank() < 2) fail("the input {} has no channel axis", x.type().toString());
  return x;
}

// The sum over neighbouring channels is a Pool, with the channels as a spatial axis.
Value lowerLocalResponseNorm(const Node& node) {
  const Value x = cast(inputWithChannels(node), accumulatorOf(node.input(0).element()));
  const int64_t size = node.integer("size");
  const Value squares = unsqueeze(flattenFrom(x * x, 2), 1);
  const ops::Window window = {{1, 1}, {1, 1}, {floorDiv(Dim(size) - 1, 2), 0}, {size / 2, 0}};
  const ops::Pool pool = {ops::Pooling::Sum, {size, 1}, window, {x.extent(1), squares.extent(3)}};
  const Value sums = reshape(node.graph().add(pool, {squares}), x.shape());
  const Value base =
      sums * (node.number("alpha", 1e-4F) / static_cast<double>(size)) + node.number("bias", 1);
  const Value divisor = apply(Function::Pow, {base, scalarLike(x, node.number("beta", 0.75))});
  return cast(x / divisor, node.input(0).element());
}

Value lowerInstanceNorm(const Node& node) {
  const Value x = inputWithChannels(node);
  const Value y = normalise(flattenFrom(x, 2), 2, node.number("epsilon", 1e-5F), true);
  return reshape(y * perChannel(node, 1, y) + perChannel(node, 2, y), x.shape());
}

// The weight and bias are for each group in opset 18, and for each channel from 21.
Value lowerGroupNorm(const Node& node) {
  const Value x = inputWithChannels(node);
  Value y = normaliseGroups(node, node.integer("num_groups"));
  if (node.version() >= 21) y = reshape(y, x.shape());
  return reshape(y * perChannel(node, 1, y) + perChannel(node, 2, y), x.shape());
}

// The inputs are x, skip, weight, [the norm's bias,] and a bias for the sum.
Results lowerSkipNorm(const Node& node, bool centered) {
  const size_t sumBias = centered ? 4 : 3;
  const Value x = node.has(sumBias) ? node.input(0) + node.input(sumBias) : node.input(0);
  const Value sum = x + node.input(1);
  const Value y = normalise(sum, sum.rank() - 1, node.number("epsilon", 1e-12F), centered);
  return {affine(node, y, 2, centered ? std::optional<size_t>(3) : std::nullopt), {}, {}, sum};
}

Results lowerEmbedLayerNorm(const Node& node) {
  const Value ids = inputOfRank(node, 0, 2);
  const Value positions = node.has(8) ? node.input(8) : iota(node.graph(), ids.extent(1));
  Value sum = gather(node.input(2), {ids}, 0) + gather(node.input(3), {positions}, 0);
  if (node.has(1)) sum = sum + gather(node.input(4), {node.input(1)}, 0);
  const Value y = affine(node, normalise(sum, 2, node.number("epsilon", 1e-12F), true), 5, 6);
  // The number of tokens in each row that the mask keeps; 0 without a mask.
  const Value mask = node.has(7) ? node.input(7) : broadcastTo(scalarLike(ids, 0), ids.shape());
  const Value kept = cast(apply(Function::Equal, {mask, scalarLike(mask, 1)}), ElementType::I32);
  return {y, squeeze(reduce(Reduction::Sum, kept, {1}), 1), sum};
}

}  // namespace

std::vector<Converter> normConverters() {
  return {
      // onnxruntime writes these two into the default domain at any opset.
      {"LayerNormalization", 1, [](const Node& n) { return lowerLayerNorm(n, true); }},
      {"SimplifiedLayerNormalization", 1, [](const Node& n) { return lowerLayerNorm(n, false); }},
      {"RMSNormalization", 23, [](const Node& n) { return lowerLayerNorm(n, false); }},
      {"BatchNormalization", 1, lowerBatchNorm},
      {"MeanVarianceNormalization", 9, lowerMeanVarianceNorm},
      {"LpNormalization", 1, lowerLpNorm},
      {"LRN", 1, lowerLocalResponseNorm},
      {"InstanceNormalization", 1, lowerInstanceNorm},
      {"GroupNormalization", 18, lowerGroupNorm},
      microsoft("SkipLayerNormalization", [](const Node& n) { return lowerSkipNorm(n, true); },
                {"epsilon"}),
      microsoft("SkipSimplifiedLayerNormalization",
                [](const Node& n) { return lowerSkipNorm(n, false); }, {"epsilon"}),
      microsoft("EmbedLayerNormalization", lowerEmbedLayerNorm, {"epsilon", "mask_index_type"}),
  };
}

}  // namespace mir::onnx
