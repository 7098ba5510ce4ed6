// Work that needn't be done on each run, or needn't be done twice.

#include <algorithm>
#include <memory>
#include <unordered_map>

#include "ir/attributes.h"
#include "mir/support/extent_folding.h"
#include "passes/matching.h"
#include "plan/views.h"

namespace mir {
namespace {

// Up to this size a constant may be copied or may grow; a weight is only ever read through strides.
constexpr int64_t kSmallTensor = 4096;

// Collects the views between a Constant and `value`, outermost first. False if there is no
// Constant.
bool isViewOfConstant(Value value, std::vector<const Operation*>& chain) {
  constexpr size_t kLongestChain = 8;
  for (; chain.size() < kLongestChain; value = value.producer().operand(0)) {
    const Op& op = value.producer().op();
    chain.push_back(&value.producer());
    if (!isView(op)) return value.definedBy<ops::Constant>() != nullptr;
    if (!isStatic(op)) return false;
  }
  return false;
}

int64_t sizeOf(Value value) { return elementCount(*staticExtents(value.shape())); }

Tensor materialise(const std::vector<const Operation*>& chain, Evaluator evaluator) {
  Tensor tensor = chain.back()->as<ops::Constant>()->value;
  for (auto view = chain.rbegin() + 1; view != chain.rend(); ++view) {
    tensor = evaluator((*view)->op(), {&tensor, 1})[0];
  }
  return tensor;
}

// Whether a Reshape of these views is more than strides can express, and so a copy on every run.
bool needsCopy(const std::vector<const Operation*>& chain, const Shape& shape) {
  const Type& whole = chain.back()->result().type();
  std::optional<View> view = denseView(0, whole, identityPermutation(whole.rank()));
  for (auto next = chain.rbegin() + 1; next != chain.rend() && view; ++next)
    view = viewThrough(*view, (*next)->op());
  return !view || !reshapeView(*view, shape);
}

Rewrite foldConstants(Operation& root, Evaluator evaluator) {
  if (root.as<ops::Constant>() != nullptr || root.as<ops::Input>() != nullptr) return noMatch();
  std::vector<std::vector<const Operation*>> chains(root.operands().size());
  int64_t stored = 0;
  int64_t largestOperand = 0;
  for (size_t i = 0; i < chains.size(); ++i) {
    if (!isViewOfConstant(root.operand(i), chains[i])) return noMatch();
    stored += sizeOf(chains[i].back()->result());
    for (const Operation* view : chains[i])
      largestOperand = std::max(largestOperand, sizeOf(view->result()));
  }
  const Op& op = root.op();
  if (!isStatic(op)) return noMatch();

  const int64_t size = sizeOf(root.result());
  const auto* reshape = root.as<ops::Reshape>();
  const bool isWorthIt =
      reshape != nullptr && (chains[0].size() == 1 || needsCopy(chains[0], reshape->shape));
  if (root.as<ops::Broadcast>() != nullptr || (isView(op) && !isWorthIt && size > kSmallTensor))
    return noMatch();
  // An operand is dropped afterwards, and may be a little larger, as when scales cover whole
  // blocks.
  if (std::max(size, largestOperand / 2) > std::max(stored, kSmallTensor)) {
    return chains.empty() ? noMatch()
                          : declined("the folded constant would be larger than its operands");
  }

  std::vector<Tensor> operands;
  operands.reserve(chains.size());
  for (const auto& chain : chains) operands.push_back(materialise(chain, evaluator));
  Rewrite rewrite;
  for (Tensor& result : evaluator(op, operands)) {
    rewrite.replacements.emplace_back(root.result(rewrite.replacements.size()),
                                      constant(root.graph(), std::move(result)));
  }
  return rewrite;
}

Rewrite replaceWithTwin(const Operation& root, const Operation& twin) {
  Rewrite rewrite;
  for (size_t i = 0; i < root.resultCount(); ++i)
    rewrite.replacements.emplace_back(root.result(i), twin.result(i));
  return rewrite;
}

// Two operations with the same operands are among the uses of any one of those operands.
Rewrite mergeCommonSubexpression(Operation& root) {
  if (root.operands().empty()) return noMatch();
  const auto hasFewerUses = [](Value a, Value b) { return a.uses().size() < b.uses().size(); };
  const Value rarest =
      *std::min_element(root.operands().begin(), root.operands().end(), hasFewerUses);
  // A bounded search keeps a value with thousands of different readers from taking quadratic time.
  constexpr size_t kMostCandidates = 256;
  for (const Use& use : rarest.uses().first(std::min(rarest.uses().size(), kMostCandidates))) {
    const Operation* twin = use.user;
    if (twin != nullptr && twin != &root && twin->operands() == root.operands() &&
        sameOp(twin->op(), root.op())) {
      return twin->id() < root.id() ? replaceWithTwin(root, *twin) : replaceWithTwin(*twin, root);
    }
  }
  return noMatch();
}

// Sources have no operand to be found through, so they are found by their hash.
class SourceMerger {
 public:
  Rewrite operator()(Operation& root) {
    if (!root.operands().empty() || root.as<ops::Input>() != nullptr) return noMatch();
    const auto [first, last] = seen_.equal_range(hashOf(root.op()));
    for (auto it = first; it != last; ++it) {
      const Operation* twin = root.graph().find(it->second);
      if (twin == &root) return noMatch();
      if (twin != nullptr && sameOp(twin->op(), root.op())) return replaceWithTwin(root, *twin);
    }
    seen_.emplace(hashOf(root.op()), root.id());
    return noMatch();
  }

 private:
  std::unordered_multimap<size_t, size_t> seen_;
};

}  // namespace

std::vector<Rule> constantRules(Evaluator evaluator) {
  const auto foldShapes = [evaluator](Operation& root) {
    const Value folded = foldExtents(root, evaluator);
    return folded ? replaced(root, folded) : noMatch();
  };
  return {
      {"fold-constants", priority::kSimplify,
       [evaluator](Operation& root) { return foldConstants(root, evaluator); }},
      {"fold-shapes", priority::kSimplify, foldShapes},
      {"merge-constants", priority::kSimplify, SourceMerger()},
      {"merge-common-subexpressions", priority::kSimplify, mergeCommonSubexpression},
  };
}

}  // namespace mir
