#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "ir/attributes.h"
#include "mir/builder.h"
#include "mir/passes.h"
#include "mir/support/format.h"

namespace mir {
namespace {

class Driver {
 public:
  Driver(Graph& graph, std::vector<Rule> rules, std::vector<Remark>* remarks)
      : graph_(graph), remarks_(remarks) {
    for (Rule& rule : rules) tiers_[rule.priority].rules.push_back(std::move(rule));
  }

  void run() {
    graph_.eraseUnused();
    const size_t firingLimit = 1000 + 200 * graph_.nextId();
    // A change wakes only its neighbours, but a rule may look further, so sweep until all is quiet.
    for (size_t before = SIZE_MAX; std::exchange(before, firings_) != firings_;) {
      nearMisses_.clear();
      for (Operation* operation : graph_.operations()) enqueue(*operation);
      while (step()) {
        if (firings_ > firingLimit)
          fail("the rules never settle; {} keeps firing", quote(lastFired_));
      }
    }
    if (remarks_ != nullptr)
      remarks_->insert(remarks_->end(), nearMisses_.begin(), nearMisses_.end());
  }

 private:
  // The rules of one priority, and the operations that they have yet to see, by position.
  struct Tier {
    std::vector<Rule> rules;
    std::set<std::pair<size_t, size_t>> pending;
  };

  // A replacement takes the position of what it replaces, so that work goes in the model's order.
  size_t positionOf(const Operation& operation) {
    return positions_.try_emplace(operation.id(), firings_ == 0 ? positions_.size() : current_)
        .first->second;
  }

  void enqueue(const Operation& operation) {
    const size_t position = positionOf(operation);
    for (auto& [priority, tier] : tiers_) tier.pending.emplace(position, operation.id());
  }

  void enqueueUsers(Value value) {
    for (const Use& use : value.uses()) {
      if (use.user != nullptr) enqueue(*use.user);
    }
  }

  bool step() {
    for (auto& [priority, tier] : tiers_) {
      if (tier.pending.empty()) continue;
      const auto [position, id] = tier.pending.extract(tier.pending.begin()).value();
      current_ = position;
      for (const Rule& rule : tier.rules) {
        if (graph_.find(id) == nullptr || tryRule(rule, *graph_.find(id))) break;
      }
      return true;
    }
    return false;
  }

  bool tryRule(const Rule& rule, Operation& root) {
    const size_t firstNew = graph_.nextId();
    Rewrite rewrite = withErrorContext(
        [&] {
          return fmt::format("rule {} on node {}", quote(rule.name), quoteAll(root.sources()));
        },
        [&] { return rule.apply(root); });
    std::erase_if(rewrite.replacements, [](const auto& pair) { return pair.first == pair.second; });
    if (rewrite.replacements.empty()) {
      if (!rewrite.reason.empty())
        nearMisses_.push_back({rule.name, root.sources(), std::move(rewrite.reason)});
      eraseUnusedSince(firstNew);
      return false;
    }
    ++firings_;
    lastFired_ = rule.name;
    commit(rule, rewrite, firstNew);
    return true;
  }

  void commit(const Rule& rule, const Rewrite& rewrite, size_t firstNew) {
    std::vector<size_t> replacedIds;
    std::vector<size_t> replacementIds;
    for (const auto& replacement : rewrite.replacements) {
      const Value from = replacement.first;
      Value to = replacement.second;
      // Extents that a requirement makes equal can be spelled differently by the two sides.
      if (from.rank() == to.rank() &&
          std::equal(from.shape().begin(), from.shape().end(), to.shape().begin(),
                     std::not_fn(provablyDifferent))) {
        to = reshape(to, from.shape());
      }
      enqueueUsers(from);
      withErrorContext([&] { return "rule " + quote(rule.name); },
                       [&] { graph_.replaceAllUses(from, to); });
      replacedIds.push_back(from.producer().id());
      replacementIds.push_back(to.producer().id());
    }
    eraseUnusedSince(firstNew);
    const std::vector<std::string> sources = eraseDead(std::move(replacedIds));

    const std::vector<Operation*> created = graph_.operationsSince(firstNew);
    for (Operation* operation : created) {
      if (operation->as<ops::Constant>() == nullptr) operation->addSources(sources);
      enqueue(*operation);
    }
    for (const size_t id : replacementIds) {
      Operation* survivor = graph_.find(id);
      if (survivor == nullptr) continue;
      if (created.empty() && !survivor->operands().empty()) survivor->addSources(sources);
      enqueue(*survivor);
    }
    if (remarks_ != nullptr) remarks_->push_back({rule.name, sources, {}});
  }

  void eraseUnusedSince(size_t id) {
    const std::vector<Operation*> recent = graph_.operationsSince(id);
    for (auto it = recent.rbegin(); it != recent.rend(); ++it) {
      if (!(*it)->isUsed()) graph_.erase(**it);
    }
  }

  // Erases those that are unused and all that only they used. Returns their sources in model order.
  std::vector<std::string> eraseDead(std::vector<size_t> candidates) {
    std::multimap<size_t, std::vector<std::string>> sourcesByPosition;
    while (!candidates.empty()) {
      const size_t id = candidates.back();
      candidates.pop_back();
      Operation* operation = graph_.find(id);
      if (operation == nullptr || operation->as<ops::Input>() != nullptr) continue;
      if (operation->isUsed()) {
        // It lost a user, so the one that remains may now be able to absorb it.
        if (operation->result().uses().size() <= 2) enqueueUsers(operation->result());
        continue;
      }
      for (const Value operand : operation->operands())
        candidates.push_back(operand.producer().id());
      sourcesByPosition.emplace(positionOf(*operation), operation->sources());
      graph_.erase(*operation);
    }
    std::vector<std::string> sources;
    std::set<std::string_view> seen;
    for (const auto& [position, names] : sourcesByPosition) {
      std::copy_if(names.begin(), names.end(), std::back_inserter(sources),
                   [&](const std::string& name) { return seen.insert(name).second; });
    }
    return sources;
  }

  Graph& graph_;
  std::vector<Remark>* remarks_;
  std::map<int, Tier, std::greater<>> tiers_;
  std::unordered_map<size_t, size_t> positions_;  // By id.
  std::vector<Remark> nearMisses_;
  size_t current_ = 0;
  size_t firings_ = 0;
  std::string lastFired_;
};

// Each body gets its own copy of the rules, made before they have seen any graph.
void optimizeWithBodies(Graph& graph, std::vector<Rule> rules, std::vector<Remark>* remarks) {
  const auto optimized = [&](const Graph& body) {
    Graph copy = body.clone();
    optimizeWithBodies(copy, rules, remarks);
    return copy;
  };
  for (Operation* operation : graph.operations()) {
    if (!bodiesOf(operation->op()).empty())
      graph.replaceOp(*operation, withBodies(operation->op(), optimized));
  }
  Driver(graph, std::move(rules), remarks).run();
}

}  // namespace

void optimize(Graph& graph, std::vector<Rule> rules, std::vector<Remark>* remarks) {
  optimizeWithBodies(graph, std::move(rules), remarks);
  verify(graph);
}

}  // namespace mir
