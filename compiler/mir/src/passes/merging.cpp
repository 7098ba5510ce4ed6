// Work that needn't be done twice.

#include <algorithm>
#include <unordered_map>

#include "mir/ops/traits.h"
#include "ops/attributes.h"
#include "passes/rules.h"

namespace mir {
namespace {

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
    auto [it, last] = seen_.equal_range(hashOf(root.op()));
    while (it != last) {
      const Operation* twin = root.graph().find(it->second);
      if (twin == &root) return noMatch();
      if (twin != nullptr && sameOp(twin->op(), root.op())) return replaceWithTwin(root, *twin);
      // Or thousands of equal constants, each folded away in its turn, would pile up here.
      it = twin == nullptr ? seen_.erase(it) : std::next(it);
    }
    seen_.emplace(hashOf(root.op()), root.id());
    return noMatch();
  }

 private:
  std::unordered_multimap<size_t, size_t> seen_;
};

}  // namespace

std::vector<Rule> mergingRules() {
  return {
      {"merge-constants", priority::kSimplify, SourceMerger()},
      {"merge-common-subexpressions", priority::kSimplify, mergeCommonSubexpression},
  };
}

}  // namespace mir
