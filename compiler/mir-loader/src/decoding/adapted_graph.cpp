#include "decoding/adapted_graph.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "mir/builder.h"

namespace mir {
namespace {

using enum ElementType;

constexpr int64_t kTokenAxis = 1;
constexpr int64_t kRank = 3;

// The operands that have the rows of an operation's result, if each row is computed alone.
std::optional<std::vector<size_t>> operandsByRow(const Operation& operation) {
  const auto* product = operation.as<ops::FullyConnected>();
  if (product != nullptr &&
      (!product->permA.empty() || !product->permResult.empty() || operation.operand(1).rank() != 2))
    return std::nullopt;
  if (product == nullptr && operation.as<ops::PackedProduct>() == nullptr &&
      operation.as<ops::IntegerProduct>() == nullptr && operation.as<ops::Norm>() == nullptr &&
      operation.as<ops::Elementwise>() == nullptr && operation.as<ops::Apply>() == nullptr &&
      operation.as<ops::Cast>() == nullptr)
    return std::nullopt;

  size_t weights = 0;
  if (product != nullptr || operation.as<ops::IntegerProduct>() != nullptr) weights = 1;
  if (operation.as<ops::PackedProduct>() != nullptr) weights = 3;
  std::vector<size_t> byRow;
  for (size_t i = 0; i < operation.operands().size(); ++i) {
    const Value operand = operation.operand(i);
    if ((i >= 1 && i <= weights) || operand.rank() < 2 || operand.extent(-2) == 1) continue;
    if (operand.rank() != kRank ||
        operand.extent(kTokenAxis) != operation.result().extent(kTokenAxis))
      return std::nullopt;
    byRow.push_back(i);
  }
  return byRow;
}

class Adapter {
 public:
  Adapter(const Graph& source, const Adaptation& adaptation)
      : source_(source), logits_(adaptation.logits) {
    for (const Tie& tie : adaptation.narrowedCaches) narrow(tie);
  }

  Graph adapt() && {
    for (const auto& [name, value] : source_.inputs()) {
      Type type = value.type();
      if (narrowed_.contains(value.output())) type.element = F16;
      copies_[value.output()] = graph_.addInput(name, type);
    }
    if (logits_) graph_.addInput("(kept positions)", {Bool, {0, kept_}});
    for (const Requirement& requirement : source_.requirements()) graph_.require(requirement);
    for (const Operation* operation : source_.operations()) {
      if (operation->as<ops::Input>() == nullptr) copy(*operation);
    }
    for (const auto& [name, value] : source_.outputs())
      graph_.addOutput(name, value == logits_ ? lastRowsOf(value) : copies_.at(value.output()));
    graph_.eraseUnused();
    return std::move(graph_);
  }

 private:
  // A tie that can't be one is left for the planner to refuse.
  void narrow(const Tie& tie) {
    for (const auto& [name, present] : source_.outputs()) {
      const bool grows = present.definedBy<ops::Concat>() != nullptr ||
                         present.definedBy<ops::UpdateCache>() != nullptr;
      if (name != tie.output || !grows || present.element() != F32) continue;
      const Value past = present.producer().operand(0);
      if (past.definedBy<ops::Input>() != nullptr)
        narrowed_.insert({past.output(), present.output()});
    }
  }

  // In the type that the source has.
  Value copyOf(Value value) { return cast(copies_.at(value.output()), value.element()); }

  void copy(const Operation& operation) {
    graph_.setCurrentSources(operation.sources());
    const bool isNarrowed = narrowed_.contains(operation.result().output());
    std::vector<Value> operands;
    for (const Value operand : operation.operands()) {
      const bool isRounded = isNarrowed && operand.element() == F32;
      operands.push_back(isRounded ? cast(copies_.at(operand.output()), F16) : copyOf(operand));
    }
    const Operation& added = graph_.add(operation.op(), std::move(operands)).producer();
    for (size_t i = 0; i < added.resultCount(); ++i) {
      added.result(i).setName(operation.result(i).name());
      copies_[operation.result(i).output()] = added.result(i);
    }
  }

  // The slice goes above the work that nothing else needs, such as the product with the vocabulary.
  Value lastRowsOf(Value value, int depth = 0) {
    constexpr int kDeepest = 16;
    const Operation& producer = value.producer();
    const auto byRow =
        value.hasOneUse() && depth < kDeepest ? operandsByRow(producer) : std::nullopt;
    if (!byRow || byRow->empty())
      return slice(copyOf(value), kTokenAxis, value.extent(kTokenAxis) - kept_, kept_);
    std::vector<Value> operands;
    for (const Value operand : producer.operands()) operands.push_back(copyOf(operand));
    for (const size_t i : *byRow) operands[i] = lastRowsOf(producer.operand(i), depth + 1);
    graph_.setCurrentSources(producer.sources());
    return graph_.add(producer.op(), std::move(operands));
  }

  const Graph& source_;
  Value logits_;
  Dim kept_ = Dim::symbol("(kept positions)");
  std::unordered_set<const Output*> narrowed_;
  Graph graph_;
  std::unordered_map<const Output*, Value> copies_;
};

}  // namespace

Graph adaptedGraph(const Graph& graph, const Adaptation& adaptation) {
  return Adapter(graph, adaptation).adapt();
}

}  // namespace mir
