#include "mir/passes/padding.h"

#include <cmath>
#include <map>

#include "mir/ir/axes.h"
#include "mir/ir/outputs.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"
#include "passes/matching.h"
#include "passes/positions/padding_proof.h"

namespace mir {
namespace {

using enum ElementType;

// The needed tokens of a batch, end to end.
class Packing {
 public:
  Packing(const Tokens& tokens, Value isNeeded)
      : graph_(isNeeded.graph()),
        tokens_(tokens),
        count_(Dim::symbol(fmt::format("(tokens {})", graph_.definers().size()))) {
    const Value flags = reshape(isNeeded, {tokens.batch * tokens.length});
    const Value numbers = graph_.add(ops::NonZero{{count_}}, {flags});
    const Value length = dimValue(graph_, tokens.length);
    rows_ = numbers / length;
    columns_ = apply(Function::Mod, {numbers, length});
    const Value lengths = squeeze(reduce(ops::Reduction::Sum, cast(isNeeded, I64), {1}), 1);
    starts_ = concat({zeroIndex(1), graph_.add(ops::Cumulative{}, {lengths})}, 0);
  }

  const Dim& count() const { return count_; }

  // [batch, length, ...] -> [1, count, ...]
  Value pack(Value x) const { return unsqueeze(gather(x, {rows_, columns_}, 0), 0); }

  // Into the shape of the value that it stands for.
  Value unpack(Value packed, TokenAxes axes, double fill) const {
    const Value updates = squeeze(Tokens{1, count_}.leading(packed, axes), 0);
    Shape shape = updates.shape();
    shape[0] = tokens_.length;
    shape.insert(shape.begin(), tokens_.batch);
    const Value filled = broadcastTo(scalarLike(packed, fill), shape);
    return Tokens::restored(graph_.add(ops::Scatter{}, {filled, updates, rows_, columns_}), axes);
  }

  Value attend(const Operation& attention, std::vector<Value> operands) {
    const auto& op = *attention.as<ops::Attention>();
    ops::RaggedAttention ragged = {
        .longest = tokens_.length, .scale = op.scale, .scores = op.scores, .zeroNaN = op.zeroNaN};
    const size_t firstMask = firstExtraOperand(op);
    for (size_t i = firstMask; i < operands.size(); ++i) {
      const Value mask = operands[i];
      const bool isPerKey = mask.rank() < 2 || mask.extent(-2) == 1;
      if (isPerKey) ragged.perToken.push_back(static_cast<int64_t>(i - firstMask) + 1);
      Value& packed = masks_[{mask.output(), attention.result().rank()}];
      if (!packed) packed = packScores(mask, attention.result().rank(), isPerKey);
      operands[i] = packed;
    }
    operands.insert(operands.begin() + static_cast<ptrdiff_t>(firstMask), starts_);
    return graph_.add(std::move(ragged), std::move(operands));
  }

 private:
  Value zeroIndex(int64_t rank) const { return withRank(scalar(graph_, I64, 0), rank); }

  // [count, length]: the column of each key of each token's sequence, and then anything.
  Value keyColumns() {
    if (keyColumns_) return keyColumns_;
    const Value places =
        unsqueeze(slice(starts_, 0, 0, tokens_.batch), 1) + iota(graph_, tokens_.length);
    const Value columns = concat({columns_, zeroIndex(1)}, 0);
    const Value ofEachRow = gather(columns, {minimum(places, dimValue(graph_, count_))}, 0);
    keyColumns_ = gather(ofEachRow, {rows_}, 0);
    return keyColumns_;
  }

  // [batch, heads..., queries, keys] -> [1, heads..., count, length], or [1, heads..., 1, count].
  Value packScores(Value mask, int64_t rank, bool isPerKey, int depth = 0) {
    const Value aligned = withRank(mask, rank);
    // A bias for each head and a mask for each row are far smaller than their sum.
    constexpr int kDeepest = 4;
    const Operation& producer = mask.producer();
    const bool isElementwise =
        producer.as<ops::Apply>() != nullptr || producer.as<ops::Elementwise>() != nullptr;
    if (isElementwise && depth < kDeepest && aligned.extent(0) != 1 && rank > 3 &&
        aligned.extent(1) != 1) {
      std::vector<Value> operands;
      for (const Value operand : producer.operands())
        operands.push_back(packScores(operand, rank, isPerKey, depth + 1));
      return graph_.add(producer.op(), std::move(operands));
    }

    const Value x = moveAxis(aligned, 0, rank - 3);
    Shape shape = x.shape();
    std::vector<Value> indices;
    for (int64_t axis = rank - 3; axis < rank; ++axis) {
      if (shape[axis] == 1) {
        indices.push_back(zeroIndex(2));
        continue;
      }
      const bool isBatch = axis == rank - 3;
      shape[axis] = isBatch ? tokens_.batch : tokens_.length;
      const bool isKeys = axis == rank - 1 && !isPerKey;
      indices.push_back(isKeys ? keyColumns()
                               : unsqueeze(isBatch ? rows_ : columns_, isPerKey ? 0 : 1));
    }
    return unsqueeze(gather(broadcastTo(x, shape), indices, rank - 3), 0);
  }

  Graph& graph_;
  Tokens tokens_;
  Dim count_;
  Value rows_;
  Value columns_;
  Value starts_;
  Value keyColumns_;
  std::map<std::pair<const Output*, int64_t>, Value> masks_;
};

Rewrite packTokens(PaddingProof& proof) {
  Region& region = proof.region();
  region.growBackwards();
  Packing packing(region.tokens(), proof.neededTokens());
  const auto rebuild = [&](const Operation& operation, TokenAxes axes,
                           std::vector<Value> operands) {
    if (operation.as<ops::Attention>() != nullptr)
      return packing.attend(operation, std::move(operands));
    return Region::withOperands(operation, axes, std::move(operands), packing.count());
  };
  const auto packed = region.restrictTo([&](Value x) { return packing.pack(x); }, rebuild);
  const auto unpacked = [&](Value x, double fill) {
    const TokenAxes* axes = region.axesOf(x);
    return axes != nullptr ? packing.unpack(packed.at(x.output()), *axes, fill) : x;
  };

  Rewrite rewrite;
  for (const auto& [value, fill] : proof.gatedValues())
    rewrite.replacements.emplace_back(value, unpacked(value, fill));
  for (const Operation* reader : proof.readers()) {
    std::vector<Value> operands;
    for (const Value operand : reader->operands()) operands.push_back(unpacked(operand, 0));
    const Value result = reader->graph().add(reader->op(), std::move(operands));
    result.producer().addSources(reader->sources());
    rewrite.replacements.emplace_back(reader->result(), result);
  }
  return rewrite;
}

Rewrite skipPadding(Operation& root) {
  if (!PaddingProof::startsAt(root)) return noMatch();
  const size_t firstNew = root.graph().nextId();
  PaddingProof proof(root);
  if (!proof.obstacle().empty()) return declined(proof.obstacle());
  if (!proof.wholeOutputs().empty()) {
    return declined(fmt::format(
        "output {} holds every position; {} would leave the padded ones 0, and do no work for them",
        quote(root.graph().outputs()[proof.wholeOutputs()[0]].name), kSkipPaddingFlag));
  }
  if (!proof.dynamicRanges().empty()) {
    return declined(fmt::format(
        "{} finds a range over every position; {} would leave the padded ones out, and do no work "
        "for them",
        proof.dynamicRanges()[0]->describe(), kSkipPaddingFlag));
  }
  Rewrite rewrite = packTokens(proof);
  for (Operation* added : root.graph().operationsSince(firstNew)) {
    if (added->sources().empty()) added->addSources(root.sources());
  }
  return rewrite;
}

// `x` where the token is real, and otherwise `fill`.
Value onlyReal(Value x, TokenAxes axes, Value isReal, double fill) {
  Shape shape = isReal.shape();
  const bool hasBothAxes = axes.batch != kNoAxis && !axes.areMerged();
  shape.resize(hasBothAxes ? x.rank() : x.rank() + 1, 1);
  return select(Tokens::restored(reshape(isReal, shape), axes), x, scalarLike(x, fill));
}

// Each token's own range comes first, so that little is left to mask.
Value rangeOfReal(const Operation& range, TokenAxes axes, Value isReal) {
  const auto& op = *range.as<ops::Reduce>();
  Axes others = op.axes;
  std::erase(others, axes.batch);
  std::erase(others, axes.sequence);
  const Value ofTokens = reduce(op.kind, range.operand(0), others);
  const double neutral = op.kind == ops::Reduction::Max ? -HUGE_VAL : HUGE_VAL;
  return reduce(op.kind, onlyReal(ofTokens, axes, isReal, neutral), op.axes);
}

}  // namespace

Rule skipPaddingRule() {
  return {std::string(kSkipPaddingRule), priority::kSimplify + 1, skipPadding};
}

std::string hidePadding(Graph& graph) {
  std::string obstacle = "the model has no fused self-attention";
  bool isProved = false;
  std::vector<NamedValue> outputs = graph.outputs();
  for (const Operation* operation : graph.operations()) {
    if (!PaddingProof::startsAt(*operation)) continue;
    PaddingProof proof(*operation);
    if (!proof.obstacle().empty()) {
      obstacle = proof.obstacle();
      continue;
    }
    isProved = true;
    graph.setCurrentSources(operation->sources());
    const Value isReal = proof.realTokens();
    for (const Operation* range : proof.dynamicRanges()) {
      graph.setCurrentSources(range->sources());
      graph.replaceAllUses(range->result(),
                           rangeOfReal(*range, *proof.region().axesOf(range->operand(0)), isReal));
    }
    for (const size_t i : proof.wholeOutputs()) {
      const Value whole = graph.outputs()[i].value;
      graph.setCurrentSources(whole.producer().sources());
      outputs[i].value = onlyReal(outputs[i].value, *proof.region().axesOf(whole), isReal, 0);
    }
  }
  graph = withOutputs(graph, outputs);
  return isProved ? "" : obstacle;
}

}  // namespace mir
