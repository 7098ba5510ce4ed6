#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/quantization/quantization.h"
#include "mir/ir/axes.h"

namespace mir::onnx {
namespace {

using ops::Reduction;

// Layer subtracts the mean first, and Rms doesn't.
enum class NormKind : uint8_t { Layer, Rms };

// Normalises over the axes from `axis` on, without weight or bias.
Value normalise(Value x, int64_t axis, double epsilon, NormKind kind) {
  if (axis < 0) fail("a scalar can't be normalised");
  const ops::Norm op = {.epsilon = epsilon, .centered = kind == NormKind::Layer};
  return reshape(x.graph().add(op, {flattenFrom(x, axis)}), x.shape());
}

// y * weight + bias. The bias may be null.
Value affine(Value y, Value weight, Value bias) {
  y = cast(y, weight.element()) * requireBroadcastable(weight, y.shape());
  return bias ? y + requireBroadcastable(bias, y.shape()) : y;
}

// The same, from the input at `weight` and the one after it. Only a layer norm takes a bias.
Value affine(const Node& node, Value y, size_t weight, NormKind kind) {
  const Value bias = kind == NormKind::Layer ? node.optionalInput(weight + 1) : Value();
  return affine(y, node.input(weight), bias);
}

Value perChannel(const Node& node, size_t index, Value like) {
  return requireBroadcastable(alongAxis(node.input(index), 1, like.rank()), like.shape());
}

Value inverseDeviation(Value deviation, const Axes& axes, double epsilon) {
  const Value variance = reduce(Reduction::Mean, deviation * deviation, axes);
  return scalarLike(variance, 1) / apply(Function::Sqrt, {variance + epsilon});
}

Results lowerLayerNorm(const Node& node, NormKind kind) {
  const Value x = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", -1), x.rank());
  const double epsilon = node.number("epsilon", 1e-5F);
  const Value y = affine(node, normalise(x, axis, epsilon, kind), /*weight=*/1, kind);
  if (node.outputCount() == 1) return y;

  const Axes axes = axesFrom(x, axis);
  const Value stashed = cast(x, node.elementType("stash_type", ElementType::F32));
  if (kind == NormKind::Rms) return {y, inverseDeviation(stashed, axes, epsilon)};
  const Value mean = reduce(Reduction::Mean, stashed, axes);
  return {y, mean, inverseDeviation(stashed - mean, axes, epsilon)};
}

Axes allButChannel(Value x) {
  Axes axes = identityPermutation(x.rank());
  std::erase(axes, 1);
  return axes;
}

Results lowerBatchNorm(const Node& node) {
  enum Input : uint8_t { kInput, kScale, kBias, kMean, kVariance };
  const Value x = cast(node.input(kInput), accumulatorOf(node.input(kInput).element()));
  const auto statistic = [&](size_t index) {
    const Value given = node.input(index);
    // Before opset 9, spatial=0 gave each position its own statistics.
    const bool isAligned = given.rank() > 1 || x.rank() == 1;
    const Value aligned =
        isAligned ? requireBroadcastable(given, x.shape()) : perChannel(node, index, x);
    return cast(aligned, x.element());
  };
  const bool isTraining = node.flag("training_mode");
  const Value mean = isTraining ? reduce(Reduction::Mean, x, allButChannel(x)) : statistic(kMean);
  const Value deviation = x - mean;
  const Value variance = isTraining
                             ? reduce(Reduction::Mean, deviation * deviation, allButChannel(x))
                             : statistic(kVariance);
  const Value scale =
      statistic(kScale) / apply(Function::Sqrt, {variance + node.number("epsilon", 1e-5F)});
  const Value y = cast(deviation * scale + statistic(kBias), node.input(kInput).element());
  if (!isTraining) return y;
  const auto running = [&](size_t index, Value current) {
    const double momentum = node.number("momentum", 0.9F);
    const Value next = statistic(index) * momentum + current * (1 - momentum);
    return cast(reshape(next, node.input(index).shape()), node.input(index).element());
  };
  return {y, running(kMean, mean), running(kVariance, variance)};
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

// Before opset 9, two flags choose the axes and whether to divide, and there is no epsilon.
Value lowerRetiredMeanVarianceNorm(const Node& node) {
  const Value x = cast(node.input(0), accumulatorOf(node.input(0).element()));
  const Axes axes = node.flag("across_channels") ? identityPermutation(x.rank()) : allButChannel(x);
  Value y = x - reduce(Reduction::Mean, x, axes);
  if (node.flag("normalize_variance", true))
    y = y / apply(Function::Sqrt, {reduce(Reduction::Mean, y * y, axes)});
  return cast(y, node.input(0).element());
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
  return normalise(reshape(x, {x.extent(0), groups, size}), 2, node.number("epsilon", 1e-5F),
                   NormKind::Layer);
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
  const ops::Window window = {.strides = {1, 1},
                              .dilations = {1, 1},
                              .padsBefore = {floorDiv(Dim(size) - 1, 2), 0},
                              .padsAfter = {size / 2, 0}};
  const ops::Pool pool = {.kind = ops::Pooling::Sum,
                          .kernel = {size, 1},
                          .window = window,
                          .extents = {x.extent(1), squares.extent(3)}};
  const Value sums = reshape(node.graph().add(pool, {squares}), x.shape());
  const Value base =
      sums * (node.number("alpha", 1e-4F) / static_cast<double>(size)) + node.number("bias", 1);
  const Value divisor = apply(Function::Pow, {base, scalarLike(x, node.number("beta", 0.75))});
  return cast(x / divisor, node.input(0).element());
}

Value lowerInstanceNorm(const Node& node) {
  const Value x = inputWithChannels(node);
  const Value y = normalise(flattenFrom(x, 2), 2, node.number("epsilon", 1e-5F), NormKind::Layer);
  return reshape(y * perChannel(node, 1, y) + perChannel(node, 2, y), x.shape());
}

// The weight and bias are for each group in opset 18, and for each channel from 21.
Value lowerGroupNorm(const Node& node) {
  const Value x = inputWithChannels(node);
  Value y = normaliseGroups(node, node.integer("num_groups"));
  if (node.version() >= 21) y = reshape(y, x.shape());
  return reshape(y * perChannel(node, 1, y) + perChannel(node, 2, y), x.shape());
}

Results lowerSkipNorm(const Node& node, NormKind kind) {
  enum Input : uint8_t { kInput, kSkip, kWeight };
  // A bias for the sum comes last, after the norm's own if it takes one.
  const size_t sumBias = kWeight + (kind == NormKind::Layer ? 2 : 1);
  const Value x = node.has(sumBias) ? node.input(kInput) + node.input(sumBias) : node.input(kInput);
  const Value sum = x + node.input(kSkip);
  const Value y = normalise(sum, sum.rank() - 1, node.number("epsilon", 1e-12F), kind);
  return {affine(node, y, kWeight, kind), {}, {}, sum};
}

// The first inputs of EmbedLayerNormalization and of its quantised form.
enum EmbeddingInput : uint8_t {
  kIds,
  kSegmentIds,
  kWordTable,
  kPositionTable,
  kSegmentTable,
  kNormWeight,
  kNormBias,
  kTokenMask,
  kEmbeddingInputCount
};

// Gives the floats that some elements of an input stand for.
using Decode = std::function<Value(EmbeddingInput input, Value elements)>;

// The positions may be null.
Results embedAndNormalise(const Node& node, Value positions, const Decode& decode) {
  const Value ids = inputOfRank(node, kIds, 2);
  if (!positions) positions = iota(node.graph(), ids.extent(1));
  const auto lookUp = [&](EmbeddingInput table, Value rows) {
    return decode(table, gather(node.input(table), {rows}, 0));
  };
  Value sum = lookUp(kWordTable, ids);
  sum = sum + lookUp(kPositionTable, positions);
  if (node.has(kSegmentIds)) sum = sum + lookUp(kSegmentTable, node.input(kSegmentIds));
  const Value normalised = normalise(sum, 2, node.number("epsilon", 1e-12F), NormKind::Layer);
  const Value weight = decode(kNormWeight, node.input(kNormWeight));
  const Value bias = node.has(kNormBias) ? decode(kNormBias, node.input(kNormBias)) : Value();
  const Value y = affine(normalised, weight, bias);
  // The number of tokens in each row that the mask keeps; 0 without a mask.
  const Value mask =
      node.has(kTokenMask) ? node.input(kTokenMask) : broadcastTo(scalarLike(ids, 0), ids.shape());
  const Value kept = cast(apply(Function::Equal, {mask, scalarLike(mask, 1)}), ElementType::I32);
  return {y, squeeze(reduce(Reduction::Sum, kept, {1}), 1), sum};
}

Results lowerEmbedLayerNorm(const Node& node) {
  constexpr size_t kPositionIds = kEmbeddingInputCount;
  const auto asStored = [](EmbeddingInput /*input*/, Value elements) { return elements; };
  return embedAndNormalise(node, node.optionalInput(kPositionIds), asStored);
}

// The scales of the three tables and of the norm's weight and bias follow, then their zero points.
Results lowerQuantizedEmbedLayerNorm(const Node& node) {
  constexpr size_t kFirstScale = kEmbeddingInputCount;
  constexpr size_t kFirstZeroPoint = kFirstScale + (kTokenMask - kWordTable);
  const auto decode = [&](EmbeddingInput input, Value elements) {
    const size_t offset = input - kWordTable;
    return dequantize({elements, reshape(node.input(kFirstScale + offset), {}),
                       reshape(node.input(kFirstZeroPoint + offset), {})});
  };
  return embedAndNormalise(node, /*positions=*/{}, decode);
}

}  // namespace

std::vector<Converter> normConverters() {
  return {
      // onnxruntime writes these two into the default domain at any opset.
      {"LayerNormalization", 1, [](const Node& n) { return lowerLayerNorm(n, NormKind::Layer); }},
      {"SimplifiedLayerNormalization", 1,
       [](const Node& n) { return lowerLayerNorm(n, NormKind::Rms); }},
      {"RMSNormalization", 23, [](const Node& n) { return lowerLayerNorm(n, NormKind::Rms); }},
      {"BatchNormalization", 1, lowerBatchNorm},
      {"MeanVarianceNormalization", 1, lowerRetiredMeanVarianceNorm},
      {"MeanVarianceNormalization", 9, lowerMeanVarianceNorm},
      {"LpNormalization", 1, lowerLpNorm},
      {"LRN", 1, lowerLocalResponseNorm},
      {"InstanceNormalization", 1, lowerInstanceNorm},
      {"GroupNormalization", 18, lowerGroupNorm},
      microsoft("SkipLayerNormalization",
                [](const Node& n) { return lowerSkipNorm(n, NormKind::Layer); }, {"epsilon"}),
      microsoft("SkipSimplifiedLayerNormalization",
                [](const Node& n) { return lowerSkipNorm(n, NormKind::Rms); }, {"epsilon"}),
      microsoft("EmbedLayerNormalization", lowerEmbedLayerNorm, {"epsilon", "mask_index_type"}),
      microsoft("QEmbedLayerNormalization", lowerQuantizedEmbedLayerNorm,
                {"epsilon", "mask_index_type"}),
  };
}

}  // namespace mir::onnx
