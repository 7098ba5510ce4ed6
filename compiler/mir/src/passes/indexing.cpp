// Gathers and scatters that move whole runs of elements, though they are spelled one by one.

#include <algorithm>

#include "mir/ir/axes.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

Value withoutBroadcast(Value x) {
  return x.definedBy<ops::Broadcast>() != nullptr ? x.producer().operand(0) : x;
}

// Whether it is 0, 1, ..., extent - 1 along its last axis, and has no other.
bool countsAlongLastAxis(Value index, const Dim& extent) {
  if (index.rank() == 0 || index.extent(-1) != extent || product(index.shape()) != extent)
    return false;
  if (index.definedBy<ops::Reshape>() != nullptr) index = index.producer().operand(0);
  if (index.definedBy<ops::Iota>() != nullptr) return true;
  const auto* constant = index.definedBy<ops::Constant>();
  return constant != nullptr &&
         constant->value.toIntegers() == identityPermutation(constant->value.size());
}

// data[i[..., None], iota]  ->  data[i], as GatherElements and ScatterElements spell a choice of
// rows.
Rewrite dropCountingIndex(Operation& root) {
  const auto* gather = root.as<ops::Gather>();
  const auto* scatter = root.as<ops::Scatter>();
  if (gather == nullptr && scatter == nullptr) return noMatch();
  const size_t firstIndex = gather != nullptr ? 1 : 2;
  const int64_t axis = gather != nullptr ? gather->axis : scatter->axis;
  std::vector<Value> operands = root.operands();
  const auto count = static_cast<int64_t>(operands.size() - firstIndex);
  if (count < 2 || !countsAlongLastAxis(operands.back(), operands[0].extent(axis + count - 1)))
    return noMatch();
  const Value dropped = operands.back();
  operands.pop_back();

  int64_t rank = 0;
  for (Value& index : std::span(operands).subspan(firstIndex)) {
    const Value narrow = withRank(withoutBroadcast(index), std::max<int64_t>(index.rank(), 1));
    if (narrow.extent(-1) != 1) return noMatch();
    if (index.rank() > 0 && index.extent(-1) != 1 && index.extent(-1) != dropped.extent(-1))
      return noMatch();
    Shape shape = index.shape();
    if (!shape.empty()) shape.pop_back();
    index = broadcastTo(squeeze(narrow, narrow.rank() - 1), shape);
    rank = std::max(rank, index.rank());
  }
  if (rank + 1 < dropped.rank()) return noMatch();
  return replaced(root, root.graph().add(root.op(), std::move(operands)));
}

// x[:, i][:, :, j]  ->  x[:, i[:, None], j], as a picture is padded or resized along two axes.
Rewrite mergeGathers(Operation& root) {
  const auto* outer = root.as<ops::Gather>();
  if (outer == nullptr || root.operands().size() != 2 || root.operand(1).rank() != 1)
    return noMatch();
  const Value middle = root.operand(0);
  const auto* inner = middle.definedBy<ops::Gather>();
  if (inner == nullptr || !middle.hasOneUse()) return noMatch();
  const Operation& first = middle.producer();
  if (first.operands().size() != 2 || first.operand(1).rank() != 1) return noMatch();
  if (outer->axis != inner->axis + 1) return noMatch();
  const std::vector indices = {unsqueeze(first.operand(1), 1), root.operand(1)};
  return replaced(root, gather(first.operand(0), indices, inner->axis));
}

}  // namespace

std::vector<Rule> indexingRules() {
  return {
      {"drop-counting-index", priority::kSimplify, dropCountingIndex},
      {"merge-gathers", priority::kSimplify, mergeGathers},
  };
}

}  // namespace mir
