#include "passes/positions/padding_proof.h"

#include <algorithm>

#include "mir/ir/quantization.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"
#include "passes/matching.h"
#include "passes/positions/gates.h"

namespace mir {
namespace {

constexpr size_t kFirstMask = 3;

std::optional<Tokens> tokensOfSelfAttention(const Operation& operation) {
  if (operation.as<ops::Attention>() == nullptr) return std::nullopt;
  const Value result = operation.result();
  const Tokens tokens = {result.extent(0), result.extent(-2)};
  const auto suits = [&](Value x) {
    return x.rank() == result.rank() && x.extent(-2) == tokens.length;
  };
  const auto own = std::span(operation.operands()).first(kFirstMask);
  if (result.rank() < 3 || tokens.length == 1 || !std::all_of(own.begin(), own.end(), suits))
    return std::nullopt;
  return tokens;
}

TokenAxes axesInAttention(const Tokens& tokens, const Operation& attention) {
  return {tokens.batch == 1 ? kNoAxis : 0, attention.result().rank() - 2};
}

bool haveOneMask(const Operation& a, const Operation& b) {
  return a.as<ops::Attention>()->scores == b.as<ops::Attention>()->scores &&
         std::equal(a.operands().begin() + kFirstMask, a.operands().end(),
                    b.operands().begin() + kFirstMask, b.operands().end());
}

// The range by which a whole tensor is quantised.
bool isDynamicRange(const Operation& operation) {
  const auto* op = operation.as<ops::Reduce>();
  if (op == nullptr || product(operation.result().shape()) != 1) return false;
  const std::span<const Use> uses = operation.operand(0).uses();
  const auto quantises = [](const Use& use) {
    return use.user != nullptr && callsQuantization(use.user->op());
  };
  return (op->kind == ops::Reduction::Min || op->kind == ops::Reduction::Max) &&
         std::any_of(uses.begin(), uses.end(), quantises);
}

Value either(Value a, Value b) { return a ? apply(Function::Or, {a, b}) : b; }
Value anyAlong(int64_t axis, Value flags) { return reduce(ops::Reduction::Max, flags, {axis}); }

}  // namespace

bool PaddingProof::startsAt(const Operation& operation) {
  const std::optional<Tokens> tokens = tokensOfSelfAttention(operation);
  if (!tokens) return false;
  for (const Operation* other : operation.graph().operations()) {
    const std::optional<Tokens> others = tokensOfSelfAttention(*other);
    if (others && others->batch == tokens->batch && others->length == tokens->length)
      return other == &operation;
  }
  return false;
}

PaddingProof::PaddingProof(const Operation& attention)
    : region_(tokensOfSelfAttention(attention).value()) {
  const Graph& graph = attention.graph();
  for (const Operation* operation : graph.operations()) {
    visit(*operation);
    if (!obstacle_.empty()) return;
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const Value output = graph.outputs()[i].value;
    if (region_.axesOf(output) != nullptr && !tryGate(output)) wholeOutputs_.push_back(i);
  }
}

bool PaddingProof::isSelfAttention(const Operation& operation) const {
  const std::optional<Tokens> own = tokensOfSelfAttention(operation);
  return own && own->batch == region_.tokens().batch && own->length == region_.tokens().length;
}

bool PaddingProof::readsRegion(const Operation& operation) const {
  return std::any_of(operation.operands().begin(), operation.operands().end(),
                     [&](Value x) { return region_.axesOf(x) != nullptr; });
}

bool PaddingProof::isKnownEarly(Value value) const { return !late_.contains(&value.producer()); }

void PaddingProof::visit(const Operation& operation) {
  const auto isEarly = [&](Value x) { return isKnownEarly(x); };
  const std::vector<Value>& operands = operation.operands();
  if (isSelfAttention(operation)) {
    late_.insert(&operation);
    return visitSelfAttention(operation);
  }
  if (!std::all_of(operands.begin(), operands.end(), isEarly)) late_.insert(&operation);
  if (!readsRegion(operation) || tryTokenwise(operation) || tryReader(operation)) return;
  const auto isHarmless = [&](Value x) { return region_.axesOf(x) == nullptr || tryGate(x); };
  if (std::all_of(operands.begin(), operands.end(), isHarmless)) return;
  if (isDynamicRange(operation)) return dynamicRanges_.push_back(&operation);
  obstacle_ = fmt::format("{} ({}) may mix padded positions with real ones", operation.describe(),
                          nameOf(operation.op()));
}

void PaddingProof::visitSelfAttention(const Operation& attention) {
  const TokenAxes axes = axesInAttention(region_.tokens(), attention);
  std::vector<TokenAxes> operands(attention.operands().size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value operand = attention.operand(i);
    const TokenAxes* own = region_.axesOf(operand);
    if (i >= kFirstMask && !isKnownEarly(operand))
      obstacle_ = fmt::format("the mask or bias of {} depends on the tokens", attention.describe());
    if (i < kFirstMask && own != nullptr && *own != axes)
      obstacle_ = fmt::format("{} attends along another axis", attention.describe());
    if (i < kFirstMask) operands[i] = axes;
  }
  if (!obstacle_.empty()) return;
  region_.add(attention, axes, std::move(operands));
  const auto isAlike = [&](const Operation* other) { return haveOneMask(*other, attention); };
  if (std::any_of(maskedAttentions_.begin(), maskedAttentions_.end(), isAlike)) return;
  maskedAttentions_.push_back(&attention);
  obstacle_ = masks_.emplace_back(attention).obstacle();
}

bool PaddingProof::tryTokenwise(const Operation& operation) {
  const std::vector<Value>& operands = operation.operands();
  const auto isInside = [&](Value x) { return region_.axesOf(x) != nullptr; };
  const auto first = std::find_if(operands.begin(), operands.end(), isInside);
  const Tokens& tokens = region_.tokens();
  const std::optional<TokenAxes> axes =
      tokens.inResult(operation, first - operands.begin(), *region_.axesOf(*first));
  // An attention of these queries to other keys would need each row's keys for each token.
  if (!axes || operation.as<ops::Attention>() != nullptr) return false;
  std::vector<TokenAxes> read = tokens.inOperands(operation, *axes).value();
  for (size_t i = 0; i < operands.size(); ++i) {
    if (isInside(operands[i]) && *region_.axesOf(operands[i]) != read[i]) return false;
  }
  region_.add(operation, *axes, std::move(read));
  return true;
}

bool PaddingProof::tryReader(const Operation& operation) {
  Value positions;
  if (operation.as<ops::Slice>() != nullptr || operation.as<ops::Gather>() != nullptr)
    positions = positionsPickedBy(operation);
  if (operation.as<ops::Attention>() != nullptr) positions = positionsAttendedBy(operation);
  if (operation.as<ops::FullyConnected>() != nullptr) positions = positionsWeighedBy(operation);
  if (!positions) return false;
  reads_.push_back(positions);
  readers_.push_back(&operation);
  return true;
}

bool PaddingProof::tryGate(Value value) {
  const auto isThis = [&](const GatedValue& gated) { return gated.value == value; };
  if (std::any_of(gatedValues_.begin(), gatedValues_.end(), isThis)) return true;
  const std::optional<Gate> gate =
      findGate(region_, value, [&](Value x) { return isKnownEarly(x); });
  if (!gate) return false;
  reads_.push_back(gate->isOpen);
  gatedValues_.push_back({value, gate->fill});
  return true;
}

// The operation itself picks them out of a tensor of the positions' numbers.
Value PaddingProof::positionsPickedBy(const Operation& operation) const {
  const Value source = operation.operand(0);
  const auto indices = std::span(operation.operands()).subspan(1);
  if (!std::all_of(indices.begin(), indices.end(), [&](Value x) { return isKnownEarly(x); }))
    return {};
  // A shift by one reads every position, and so would save nothing.
  const auto* slice = operation.as<ops::Slice>();
  if (slice != nullptr && !slice->extent.isConstant()) return {};

  Graph& graph = operation.graph();
  const Tokens& tokens = region_.tokens();
  const TokenAxes axes = *region_.axesOf(source);
  const Dim count = tokens.batch * tokens.length;
  Shape shape(tokens.leading(source, axes).rank(), 1);
  shape[0] = tokens.batch;
  shape[1] = tokens.length;
  Value numbers = Tokens::restored(reshape(iota(graph, count), shape), axes);
  shape = numbers.shape();
  const int64_t first = slice != nullptr ? slice->axis : operation.as<ops::Gather>()->axis;
  std::copy_n(source.shape().begin() + first, std::max<size_t>(indices.size(), 1),
              shape.begin() + first);
  const Value picked = withOperand(operation, 0, broadcastTo(numbers, shape));

  const auto all = [&](double flag, const Shape& extents) {
    return broadcastTo(scalar(graph, ElementType::Bool, flag), extents);
  };
  const Value flags = graph.add(ops::Scatter{}, {all(0, {count}), all(1, picked.shape()), picked});
  return reshape(flags, {tokens.batch, tokens.length});
}

// Other queries, such as a classifier's one or a decoder's, meet the region's keys and values.
Value PaddingProof::positionsAttendedBy(const Operation& attention) const {
  const Tokens& tokens = region_.tokens();
  const int64_t rank = attention.result().rank();
  if (rank < 3 || attention.result().extent(0) != tokens.batch) return {};
  for (size_t i = 0; i < attention.operands().size(); ++i) {
    const Value operand = attention.operand(i);
    if (i >= kFirstMask && !isKnownEarly(operand)) return {};
    const TokenAxes* axes = region_.axesOf(operand);
    if (axes != nullptr &&
        (i == 0 || operand.rank() != rank || *axes != axesInAttention(tokens, attention)))
      return {};
  }
  const AttentionMask mask(attention);
  if (!mask.obstacle().empty() || attention.operand(1).extent(-2) != tokens.length) return {};
  return either(mask.seenKeys(), anyAlong(1, mask.blindQueries()));
}

// A mean that is spelled as a product with the mask.
Value PaddingProof::positionsWeighedBy(const Operation& product) const {
  const auto& op = *product.as<ops::FullyConnected>();
  const Tokens& tokens = region_.tokens();
  const Value weights = product.operand(0);
  const TokenAxes* axes = region_.axesOf(product.operand(1));
  const auto extras = std::span(product.operands()).subspan(2);
  const auto isOutside = [&](Value x) { return region_.axesOf(x) == nullptr; };
  if (axes == nullptr || !op.permA.empty() || !op.permB.empty() || !isKnownEarly(weights) ||
      weights.rank() != 3 || product.operand(1).rank() != 3 || axes->sequence != 1 ||
      axes->batch > 0 || !tokens.areAllIn(weights, {axes->batch, 2}) ||
      (tokens.batch == 1 && weights.extent(0) != 1) ||
      weights.definedBy<ops::Constant>() != nullptr ||
      !std::all_of(extras.begin(), extras.end(), isOutside))
    return {};
  return squeeze(anyAlong(1, cast(weights, ElementType::Bool)), 1);
}

Value PaddingProof::realTokens() const {
  Value real;
  for (const AttentionMask& mask : masks_) real = either(real, mask.seenKeys());
  return real;
}

// A needed query that sees no key weighs all of them, and so needs its whole row.
Value PaddingProof::neededTokens() const {
  Value needed = realTokens();
  for (const Value read : reads_) needed = either(needed, read);
  Value blind;
  for (const AttentionMask& mask : masks_) blind = either(blind, mask.blindQueries());
  return either(needed, anyAlong(1, apply(Function::And, {needed, blind})));
}

}  // namespace mir
