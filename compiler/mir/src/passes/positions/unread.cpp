// A model that reads few of its positions, such as the first token, needs only those from the
// layers that treat each alone.

#include <algorithm>

#include "mir/ir/axes.h"
#include "mir/ops/traits.h"
#include "passes/matching.h"
#include "passes/positions/restriction.h"
#include "passes/rules.h"

namespace mir {
namespace {

bool isProduct(const Operation* operation) {
  return operation->as<ops::FullyConnected>() != nullptr ||
         operation->as<ops::PackedProduct>() != nullptr ||
         operation->as<ops::IntegerProduct>() != nullptr ||
         operation->as<ops::Attention>() != nullptr;
}

// `source` for the chosen positions, if that spares a product. Otherwise null.
Value computedOnlyAt(Value source, const Tokens& tokens, TokenAxes axes, const Dim& count,
                     const Region::Choice& choose) {
  if (count == 0 || !source.hasOneUse() || source.producer().resultCount() != 1 ||
      2 * count.estimate() > (tokens.batch * tokens.length).estimate())
    return {};
  std::optional<std::vector<TokenAxes>> operands = tokens.inOperands(source.producer(), axes);
  if (!operands) return {};
  Region region(tokens);
  region.add(source.producer(), axes, std::move(*operands));
  region.growBackwards();
  if (std::none_of(region.operations().begin(), region.operations().end(), isProduct)) return {};
  const auto rebuild = [&](const Operation& operation, TokenAxes own, std::vector<Value> read) {
    return Region::withOperands(operation, own, std::move(read), count);
  };
  return region.restrictTo(choose, rebuild).at(source.output());
}

Value narrowedBySlice(const ops::Slice& op, Value source) {
  const auto choose = [&](Value x) { return slice(x, 1, op.start, op.extent, op.step); };
  if (!op.extent.isConstant()) return {};
  const Tokens tokens = {.batch = 1, .length = source.extent(op.axis)};
  return computedOnlyAt(source, tokens, {.sequence = op.axis}, op.extent, choose);
}

// As in x[:, positions], or x[rows, positions].
Value narrowedByGather(const ops::Gather& op, const Operation& root) {
  const Value source = root.operand(0);
  const std::span<const Value> indices = std::span(root.operands()).subspan(1);
  if (indices.size() > 2) return {};
  Shape shape;
  for (const Value index : indices) shape = broadcastShapes(shape, index.shape());
  const Dim count = product(shape);
  const auto listed = [&](Value index) { return reshape(broadcastTo(index, shape), {count}); };

  Tokens tokens = {.batch = 1, .length = source.extent(op.axis)};
  TokenAxes axes = {.sequence = op.axis};
  Region::Choice choose = [&](Value x) { return gather(x, {listed(indices[0])}, 1); };
  const Value unmerged =
      source.definedBy<ops::Reshape>() != nullptr ? source.producer().operand(0) : source;
  if (indices.size() == 2) {
    if (source.extent(op.axis) == 1) return {};
    tokens = {source.extent(op.axis), source.extent(op.axis + 1)};
    axes = {op.axis, op.axis + 1};
    choose = [&](Value x) {
      return unsqueeze(gather(x, {listed(indices[0]), listed(indices[1])}, 0), 0);
    };
  } else if (op.axis == 0 && unmerged.rank() >= 2 && unmerged.extent(0) != 1 &&
             unmerged.extent(1) != 1 && unmerged.extent(0) * unmerged.extent(1) == tokens.length) {
    // The TorchScript exporter flattens the two axes first.
    tokens = {unmerged.extent(0), unmerged.extent(1)};
    axes = {0, 0};
    choose = [&](Value x) {
      return unsqueeze(gather(Tokens::restored(x, {0, 0}), {listed(indices[0])}, 0), 0);
    };
  }
  const Value narrowed = computedOnlyAt(source, tokens, axes, count, choose);
  return narrowed ? reshape(narrowed, root.result().shape()) : Value();
}

// Slice(f(x))  ->  f(Slice(x)), and likewise for a Gather, through all that nothing else reads.
Rewrite skipUnreadPositions(Operation& root) {
  Value narrowed;
  if (const auto* op = root.as<ops::Slice>()) narrowed = narrowedBySlice(*op, root.operand(0));
  if (const auto* op = root.as<ops::Gather>()) narrowed = narrowedByGather(*op, root);
  return narrowed ? replaced(root, narrowed) : noMatch();
}

}  // namespace

std::vector<Rule> unreadPositionRules() {
  // Before the projections merge, since the keys and values are still needed whole.
  return {{"skip-unread-positions", priority::kFuseEpilogue - 1, skipUnreadPositions}};
}

}  // namespace mir
