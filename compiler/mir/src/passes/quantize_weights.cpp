// Quantises a float model without data. Weights get a scale for each output channel, and
// activations a range for each row or image as they are computed, so that no sample affects
// another.

#include "mir/passes/quantize_weights.h"

#include <algorithm>
#include <map>

#include "mir/ir/axes.h"
#include "mir/ir/quantization.h"
#include "mir/support/files.h"
#include "mir/support/spill.h"
#include "passes/layers.h"
#include "passes/matching.h"
#include "passes/weight_rounding.h"

namespace mir {
namespace {

using enum ElementType;

// Below these, quantising the input takes longer than the integers save.
constexpr int64_t kLeastDepth = 32;
constexpr int64_t kLeastColumns = 32;
constexpr int64_t kLeastChannels = 16;
// A table of positions or token types adds little to a file, and its errors reach every input.
constexpr int64_t kLeastTableRows = 1024;

constexpr const char* kKeptByName = "it was named to be kept in float";
constexpr const char* kNotFinite = "a weight is not finite";

const Axes kSwap = {1, 0};

// A matrix of weights, as it is stored.
struct Matrix {
  Value stored;
  bool isTransposed;

  Matrix(Value value, const Axes& perm) : stored(value), isTransposed(perm == kSwap) {
    const auto* transpose = value.definedBy<ops::Transpose>();
    if (transpose == nullptr || transpose->perm != kSwap) return;
    stored = value.producer().operand(0);
    isTransposed = !isTransposed;
  }
};

bool isFloatLayer(Value weights) {
  return isFloat(weights.element()) && accumulatorOf(weights.element()) == F32 &&
         !isNarrow(weights.element());
}

bool isLookedUp(Value table) {
  return std::any_of(table.uses().begin(), table.uses().end(), [](const Use& use) {
    return use.user != nullptr && use.user->as<ops::Gather>() != nullptr;
  });
}

class Quantizer {
 public:
  Quantizer(WeightQuantization options, Evaluator evaluator)
      : options_(std::move(options)), evaluator_(evaluator) {}

  Rewrite operator()(Operation& root) {
    if (const auto* op = root.as<ops::FullyConnected>()) return quantizeProduct(*op, root);
    if (const auto* op = root.as<ops::Conv>()) return quantizeConv(*op, root);
    if (const auto* op = root.as<ops::Gather>()) return quantizeTable(*op, root);
    if (const auto* op = root.as<ops::PackedProduct>()) return roundInput(*op, root);
    return noMatch();
  }

 private:
  Rewrite roundInput(ops::PackedProduct op, Operation& root) const {
    if (op.mayRoundInput) return noMatch();
    if (options_.keepsInFloat(root)) return declined(kKeptByName);
    op.mayRoundInput = true;
    return replaced(root, root.graph().add(op, root.operands()));
  }

  Rewrite quantizeProduct(const ops::FullyConnected& op, Operation& root) {
    if (root.operand(1).rank() != 2 || !isFloatLayer(root.operand(1))) return noMatch();
    const Matrix b(root.operand(1), op.permB);
    const std::optional<Tensor> weights = constantValue(b.stored, evaluator_);
    if (!weights) return declined("its right operand is not a constant");
    if (weights->shape()[b.isTransposed ? 1 : 0] < kLeastDepth ||
        weights->shape()[b.isTransposed ? 0 : 1] < kLeastColumns)
      return declined("it is too small to gain");
    if (options_.keepsInFloat(root)) return declined(kKeptByName);

    const Value a = cast(transpose(root.operand(0), op.permA), F32);
    // A head that is tied to the embeddings shares their bytes.
    const bool isTied =
        isLookedUp(b.stored) || rounded_.contains({b.stored.producer().id(), false});
    if (options_.bits == 4 && !isTied) return packProduct(root, a, *weights, b.isTransposed);
    const std::optional<Quantized> bytes = asBytes(b.stored, *weights, !b.isTransposed);
    if (!bytes) return declined(kNotFinite);
    const Quantized rows = quantizeDynamically(a, Axes{a.rank() - 1});
    return replacedByRaw(
        root, quantizedProduct(rows, bytes->transposed(b.isTransposed ? kSwap : Axes())));
  }

  Rewrite packProduct(const Operation& root, Value a, const Tensor& weights,
                      bool isTransposed) const {
    Tensor columns = asFloat32(weights);
    if (!isTransposed) columns = evaluator_(ops::Transpose{kSwap}, {&columns, 1})[0];
    const std::optional<NibbleWeights> nibbles = roundToNibbles(columns);
    if (!nibbles) return declined(kNotFinite);
    releasePages(storageOf(weights));
    Graph& graph = root.graph();
    const ops::PackedProduct op = {.depth = columns.shape()[1],
                                   .bits = 4,
                                   .block = NibbleWeights::kBlock,
                                   .mayRoundInput = true};
    return replacedByRaw(root, graph.add(op, {a, constant(graph, spilled(nibbles->numbers)),
                                              constant(graph, nibbles->scales),
                                              constant(graph, nibbles->zeroPoints)}));
  }

  Rewrite quantizeConv(const ops::Conv& op, Operation& root) {
    if (!isFloatLayer(root.operand(1))) return noMatch();
    const std::optional<Tensor> weights = constantValue(root.operand(1), evaluator_);
    if (!weights) return declined("its weights are not a constant");
    if (weights->size() == 0 || weights->shape()[1] < kLeastChannels ||
        weights->shape()[0] / op.groups < kLeastChannels)
      return declined("it has too few channels in a group to gain");
    if (options_.keepsInFloat(root)) return declined(kKeptByName);
    const std::optional<Quantized> bytes = asBytes(root.operand(1), *weights, false);
    if (!bytes) return declined(kNotFinite);
    const Value x = cast(root.operand(0), F32);
    Axes image = identityPermutation(x.rank());
    image.erase(image.begin());
    return replacedByRaw(
        root, quantizedConv(quantizeDynamically(x, image), *bytes, op.window, op.groups));
  }

  Rewrite quantizeTable(const ops::Gather& op, Operation& root) {
    const Value table = root.operand(0);
    if (op.axis != 0 || table.rank() != 2 || root.operands().size() != 2 || !isFloatLayer(table))
      return noMatch();
    const std::optional<Tensor> weights = constantValue(table, evaluator_);
    if (!weights) return noMatch();
    if (weights->shape()[0] < kLeastTableRows || weights->shape()[1] < kLeastDepth)
      return declined("the table is too small to gain");
    if (options_.keepsInFloat(root)) return declined(kKeptByName);
    const std::optional<Quantized> bytes = asBytes(table, *weights, false);
    if (!bytes) return declined(kNotFinite);
    const Quantized rows = {
        withOperand(root, 0, bytes->values), withOperand(root, 0, bytes->scale), {}};
    return replaced(root, cast(dequantize(rows), table.element()));
  }

  Tensor asFloat32(const Tensor& weights) const {
    return weights.element() == F32 ? weights : evaluator_(ops::Cast{F32}, {&weights, 1})[0];
  }

  // Layers that share their weights go on sharing them.
  std::optional<Quantized> asBytes(Value stored, const Tensor& weights, bool scalesLastAxis) {
    const Key key = {stored.producer().id(), scalesLastAxis};
    if (!rounded_.contains(key)) {
      const std::optional<ByteWeights> bytes = roundToBytes(asFloat32(weights), scalesLastAxis);
      if (!bytes) return std::nullopt;
      releasePages(storageOf(weights));
      Graph& graph = stored.graph();
      rounded_[key] = {constant(graph, spilled(bytes->values)), constant(graph, bytes->scales), {}};
    }
    return rounded_[key];
  }

  using Key = std::pair<size_t, bool>;

  WeightQuantization options_;
  Evaluator evaluator_;
  std::map<Key, Quantized> rounded_;
};

}  // namespace

Rule quantizingRule(WeightQuantization options, Evaluator evaluator) {
  return {.name = "quantize-weights", .apply = Quantizer(std::move(options), evaluator)};
}

}  // namespace mir
