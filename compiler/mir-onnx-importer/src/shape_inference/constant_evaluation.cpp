#include "shape_inference/constant_evaluation.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "mir/builder.h"
#include "mir/interpreter.h"
#include "mir/ir/walks.h"
#include "mir/ops/cost.h"
#include "mir/ops/traits.h"
#include "mir/passes/extent_folding.h"
#include "mir/support/format.h"
#include "mir/support/spill.h"

namespace mir::onnx {
namespace {

using Dependencies = std::vector<const Operation*>;

// The operations that `value` is computed from, each after its operands. It is empty if `stopsAt`
// accepts any of them.
Dependencies dependenciesOf(Value value, const std::function<bool(const Operation&)>& stopsAt) {
  Dependencies dependencies;
  std::unordered_set<const Operation*> seen;
  bool hasStopped = false;
  const auto enters = [&](Value next) {
    if (hasStopped) return false;
    const bool isNew = seen.insert(&next.producer()).second;
    if (!isNew) return false;
    hasStopped = stopsAt(next.producer());
    return !hasStopped;
  };
  appendCone(value, enters, dependencies);
  if (hasStopped) dependencies.clear();
  return dependencies;
}

bool variesBetweenRuns(const Operation& operation) {
  return operation.as<ops::Input>() != nullptr || !isStatic(operation.op());
}

// Whether the time and memory that evaluation takes are in proportion to the constants it reads.
bool isAffordable(const Dependencies& dependencies) {
  constexpr double kLargestFromNothing = 1 << 20;
  constexpr double kMostGrowth = 64;
  double stored = 0;
  double largest = 0;
  double work = 0;
  for (const Operation* operation : dependencies) {
    const double size = product(operation->result().shape()).estimate();
    if (operation->as<ops::Constant>() != nullptr) stored += size;
    largest = std::max(largest, size);
    work += workOf(*operation);
  }
  return largest <= kLargestFromNothing + kMostGrowth * stored && mir::isAffordable(work, stored);
}

Tensor evaluate(const Dependencies& dependencies) {
  std::unordered_map<const Output*, Tensor> tensors;
  for (const Operation* operation : dependencies) {
    std::vector<Tensor> operands;
    for (const Value operand : operation->operands())
      operands.push_back(tensors.at(operand.output()));
    tensors[operation->result().output()] = evaluateOp(operation->op(), operands)[0];
  }
  return tensors.at(dependencies.back()->result().output());
}

// Folds shape arithmetic again, in a graph of its own, with placeholders for the numbers that come
// from data. Whatever ends up free of placeholders is known.
class PartialEvaluator {
 public:
  std::vector<std::optional<Dim>> elementsOf(Value value) {
    const std::vector<Dim> folded = extentsHeldBy(fold(value, 0)).value();
    std::vector<std::optional<Dim>> elements;
    for (const Dim& element : folded) {
      const bool isKnown = element.substitute(placeholders_) == element;
      elements.push_back(isKnown ? std::optional(element) : std::nullopt);
    }
    return elements;
  }

 private:
  Value fold(Value value, int depth) {
    if (const auto found = folded_.find(value.output()); found != folded_.end())
      return found->second;
    Value result = tryFold(value, depth);
    if (!result) result = unknownLike(value);
    folded_[value.output()] = result;
    return result;
  }

  // Null if the elements can't be followed.
  Value tryFold(Value value, int depth) {
    if (std::optional<std::vector<Dim>> held = extentsHeldBy(value))
      return dimsLike(value, std::move(*held));
    constexpr int kDeepest = 16;
    const Operation& operation = value.producer();
    if (depth >= kDeepest || variesBetweenRuns(operation)) return {};
    if (!std::all_of(operation.operands().begin(), operation.operands().end(), mayHoldExtents))
      return {};
    std::vector<Value> operands;
    for (const Value operand : operation.operands()) operands.push_back(fold(operand, depth + 1));
    try {
      return foldExtents(graph_.add(operation.op(), operands).producer(), evaluateOp);
    } catch (const Error&) {
      return {};  // The arithmetic is too large to follow.
    }
  }

  Value unknownLike(Value value) {
    std::vector<Dim> elements(elementCount(*staticExtents(value.shape())));
    // A symbol is never negative, but an unknown element may be.
    for (Dim& element : elements) {
      const Dim negativePart = newPlaceholder();
      const Dim positivePart = newPlaceholder();
      element = positivePart - negativePart;
    }
    return dimsLike(value, std::move(elements));
  }

  Value dimsLike(Value like, std::vector<Dim> elements) {
    return dims(graph_, std::move(elements), *staticExtents(like.shape()), like.element());
  }

  Dim newPlaceholder() {
    const std::string name =
        fmt::format("(unknown {})", placeholders_.end() - placeholders_.begin());
    placeholders_.set(name, 0);
    return Dim::symbol(name);
  }

  Graph graph_;
  Bindings placeholders_;
  std::unordered_map<const Output*, Value> folded_;
};

}  // namespace

std::vector<std::string> inputDependenciesOf(Value value) {
  std::vector<std::string> names;
  for (const Operation* operation : dependenciesOf(value, [](const Operation&) { return false; })) {
    if (operation->as<ops::Input>() != nullptr) names.push_back(operation->result().name());
  }
  return names;
}

std::optional<Tensor> tryEvaluate(Value value) {
  // Without a bound, each question would walk back through the whole model to its inputs.
  int operationsLeft = 128;
  const Dependencies dependencies = dependenciesOf(value, [&](const Operation& operation) {
    --operationsLeft;
    return operationsLeft < 0 || variesBetweenRuns(operation);
  });
  if (dependencies.empty() || !isAffordable(dependencies)) return std::nullopt;
  return evaluate(dependencies);
}

Tensor evaluateOrThrow(Value value) {
  const Dependencies dependencies = dependenciesOf(value, variesBetweenRuns);
  if (!dependencies.empty()) {
    if (isAffordable(dependencies)) return evaluate(dependencies);
    fail("{} must be known at compile time, but it is too large to compute", quote(value.name()));
  }
  const std::vector<std::string> inputs = inputDependenciesOf(value);
  const std::string cause = inputs.empty() ? "the inputs' shapes" : "input " + quoteAll(inputs);
  throw InputsNeeded(fmt::format("{} must be known at compile time, but it depends on {}",
                                 quote(value.name()), cause),
                     inputs);
}

Value constantFolded(Value value) {
  std::optional<Tensor> known = tryEvaluate(value);
  return known ? constant(value.graph(), spilled(std::move(*known))) : value;
}

int64_t staticExtent(const Dim& extent, std::string_view what) {
  if (extent.isConstant()) return *extent.constant();
  throw ExtentNeeded(
      fmt::format("{} must be known at compile time, but it is {}", what, extent.toString()),
      extent);
}

std::vector<std::optional<Dim>> knownElements(Value value) {
  if (!isInteger(value.element()) || value.type().container != Container::None)
    fail("{} must hold integers, not {}", quote(value.name()), value.type().toString());
  if (const std::optional<std::vector<Dim>> held = extentsHeldBy(value))
    return {held->begin(), held->end()};
  // Each may become an operation, and a broadcast makes a long list out of nothing.
  constexpr int64_t kLongestList = 1 << 17;
  const int64_t length =
      staticExtent(product(value.shape()), "the length of " + quote(value.name()));
  if (length > kLongestList)
    fail("{} is too long for a list of sizes, whose limit is {}", quote(value.name()),
         kLongestList);
  if (mayHoldExtents(value) && !tryEvaluate(value)) return PartialEvaluator().elementsOf(value);
  const std::vector<int64_t> values = evaluateOrThrow(value).toIntegers();
  return {values.begin(), values.end()};
}

}  // namespace mir::onnx
