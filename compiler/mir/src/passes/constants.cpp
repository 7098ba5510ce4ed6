// Work that needn't be done on each run.

#include <algorithm>
#include <unordered_set>

#include "mir/ir/axes.h"
#include "mir/ops/cost.h"
#include "mir/ops/traits.h"
#include "mir/passes/extent_folding.h"
#include "mir/support/files.h"
#include "mir/support/spill.h"
#include "passes/float16_overflow.h"
#include "passes/matching.h"
#include "passes/rules.h"
#include "plan/views.h"

namespace mir {
namespace {

// Up to this size a constant may be copied or may grow; a weight is only ever read through strides.
constexpr int64_t kSmallTensor = 4096;
// Up to this size it takes about as much room as the operation that it replaces.
constexpr int64_t kTinyTensor = 64;
constexpr int64_t kLeastReduction = 32;
constexpr int64_t kLeastBudget = 16 * kSmallTensor;

// The views that lead from a Constant to a value, outermost first, and then the Constant.
using ViewChain = std::vector<const Operation*>;

std::optional<ViewChain> matchViewOfConstant(Value value) {
  constexpr size_t kLongestChain = 8;
  ViewChain chain;
  while (chain.size() < kLongestChain) {
    const Op& op = value.producer().op();
    chain.push_back(&value.producer());
    if (value.definedBy<ops::Constant>() != nullptr) return chain;
    if (!isView(op) || !isStatic(op)) return std::nullopt;
    value = value.producer().operand(0);
  }
  return std::nullopt;
}

// Whether the chain's Constant would be dead without `root`.
bool isReadOnlyBy(const ViewChain& chain, const Operation& root) {
  const Operation* reader = &root;
  for (const Operation* link : chain) {
    if (link->result().soleUser() != reader) return false;
    reader = link;
  }
  return true;
}

int64_t sizeOf(Value value) { return elementCount(*staticExtents(value.shape())); }

int64_t bytesIn(Value value) {
  return sizeOf(value) * static_cast<int64_t>(bytesOf(value.element()));
}

Tensor materialise(const ViewChain& chain, Evaluator evaluator) {
  Tensor tensor = chain.back()->as<ops::Constant>()->value;
  for (auto view = chain.rbegin() + 1; view != chain.rend(); ++view) {
    tensor = evaluator((*view)->op(), {&tensor, 1})[0];
  }
  return tensor;
}

// Whether a Reshape of these views is more than strides can express, and so a copy on every run.
bool needsCopy(const ViewChain& chain, const Shape& shape) {
  const Type& whole = chain.back()->result().type();
  std::optional<View> view = denseView(0, whole, identityPermutation(whole.rank()));
  for (auto next = chain.rbegin() + 1; next != chain.rend(); ++next) {
    view = viewThrough(*view, (*next)->op());
    if (!view) return true;
  }
  return !reshapeView(*view, shape);
}

// The constants that an operation reads, each through a few views.
struct ConstantOperands {
  std::vector<ViewChain> chains;
  int64_t stored = 0;  // The elements of the constants, counting each constant once.
  int64_t freed = 0;   // Those that nothing else reads.
  int64_t freedBytes = 0;
  int64_t largest = 0;  // The most elements that any of the views has.
};

std::optional<ConstantOperands> constantOperandsOf(const Operation& root) {
  ConstantOperands found;
  std::unordered_set<const Operation*> counted;
  for (const Value operand : root.operands()) {
    const std::optional<ViewChain> chain = matchViewOfConstant(operand);
    if (!chain) return std::nullopt;
    found.chains.push_back(*chain);
    for (const Operation* link : *chain)
      found.largest = std::max(found.largest, sizeOf(link->result()));
    if (!counted.insert(chain->back()).second) continue;
    const Value weight = chain->back()->result();
    found.stored += sizeOf(weight);
    if (!isReadOnlyBy(*chain, root)) continue;
    found.freed += sizeOf(weight);
    found.freedBytes += bytesIn(weight);
  }
  return found;
}

// One rule takes the folds that leave the model no larger, and another those that enlarge it, so
// that a file can be written without them.
class ConstantFolder {
 public:
  enum class Takes : uint8_t { NoGrowth, Growth };

  ConstantFolder(Evaluator evaluator, Takes takes) : evaluator_(evaluator), takes_(takes) {}

  Rewrite operator()(Operation& root) {
    if (root.as<ops::Constant>() != nullptr || root.as<ops::Input>() != nullptr) return noMatch();
    const std::optional<ConstantOperands> operands = constantOperandsOf(root);
    const Op& op = root.op();
    if (!operands || !isStatic(op)) return noMatch();
    const auto& [chains, stored, freed, freedBytes, largest] = *operands;

    const int64_t size = sizeOf(root.result());
    const auto* reshape = root.as<ops::Reshape>();
    const bool sharesElements = reshape != nullptr && chains[0].size() == 1;
    const bool isWorthIt = sharesElements || (reshape && needsCopy(chains[0], reshape->shape));
    if (root.as<ops::Broadcast>() != nullptr || (isView(op) && !isWorthIt && size > kSmallTensor))
      return noMatch();
    const bool grows = size > kTinyTensor && bytesIn(root.result()) > freedBytes;
    // The column sums of a quantised weight add little, and take long to compute at each start.
    const bool expands = grows && size * kLeastReduction > std::min(largest, stored);
    if (takes_ == Takes::NoGrowth && expands)
      return chains.empty() ? noMatch() : declined("the model would grow");
    if (takes_ == Takes::Growth && !expands) return noMatch();
    // An operand is dropped afterwards, and may be a little larger, as when scales cover whole
    // blocks.
    if (std::max(size, largest / 2) > std::max(stored, kSmallTensor)) {
      return chains.empty() ? noMatch()
                            : declined("the folded constant would be larger than its operands");
    }
    if (!isAffordable(workOf(root), static_cast<double>(stored)))
      return declined("it would take too long");
    if (grows && !trySpendBudget(root.graph(), size - freed))
      return declined("its operands are used elsewhere, and enough has been copied already");
    std::optional<Tensor> folded = evaluate(op, chains, sharesElements);
    if (!folded) return declined("it overflows float16, which a backend may avoid");
    return replaced(root, constant(root.graph(), std::move(*folded)));
  }

 private:
  // A weight that several layers share, or take slices of, outlives its folding. Leaving that work
  // to every run would be slow, so the constants may grow by a small share.
  bool trySpendBudget(const Graph& graph, int64_t growth) {
    if (!budget_) budget_ = growthBudgetOf(graph);
    if (growth > *budget_) return false;
    *budget_ -= growth;
    return true;
  }

  static int64_t growthBudgetOf(const Graph& graph) {
    constexpr int64_t kElementsPerCopy = 8;
    int64_t total = 0;
    for (const Operation* operation : graph.operationsSince(0)) {
      if (const auto* weight = operation->as<ops::Constant>()) total += weight->value.size();
    }
    return std::max(total / kElementsPerCopy, kLeastBudget);
  }

  // Nothing if it overflows float16.
  std::optional<Tensor> evaluate(const Op& op, std::span<const ViewChain> chains,
                                 bool sharesElements) const {
    std::vector<Tensor> operands;
    for (const auto& chain : chains) operands.push_back(materialise(chain, evaluator_));
    Tensor result = evaluator_(op, operands)[0];
    if (sharesElements) return result;
    if (overflowsFloat16(op, operands, result)) return std::nullopt;
    // Expanding a quantised weight once more would double the time of each start.
    if (takes_ == Takes::NoGrowth && overflowsFloat16Inside(op, operands, evaluator_))
      return std::nullopt;
    for (const auto& chain : chains) {
      const Tensor& weight = chain.back()->as<ops::Constant>()->value;
      if (weight.size() > kSmallTensor) releasePages(storageOf(weight));
    }
    return spilled(std::move(result));
  }

  Evaluator evaluator_;
  Takes takes_;
  std::optional<int64_t> budget_;  // How many elements the constants may still gain.
};

}  // namespace

std::vector<Rule> constantRules(Evaluator evaluator) {
  using enum ConstantFolder::Takes;
  const auto foldShapes = [evaluator](Operation& root) {
    const Value folded = foldExtents(root, evaluator);
    return folded ? replaced(root, folded) : noMatch();
  };
  return {
      {"fold-constants", priority::kSimplify, ConstantFolder(evaluator, NoGrowth)},
      {"expand-weights", priority::kSimplify, ConstantFolder(evaluator, Growth)},
      {"fold-shapes", priority::kSimplify, foldShapes},
  };
}

}  // namespace mir
