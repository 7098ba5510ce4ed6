#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "mir/builder.h"
#include "mir/passes/cast_placement.h"
#include "mir/passes/lowering.h"
#include "mir/passes/padding.h"
#include "mir/support/format.h"
#include "ops/attributes.h"
#include "passes/near_misses.h"

namespace mir {
namespace {

// What the rule would replace. Whatever it added is still in the graph.
Rewrite propose(const Rule& rule, Operation& root) {
  const auto describe = [&] {
    return fmt::format("rule {} on node {}", quote(rule.name), quoteAll(root.sources()));
  };
  Rewrite rewrite = withErrorContext(describe, [&] { return rule.apply(root); });
  std::erase_if(rewrite.replacements, [](const auto& pair) { return pair.first == pair.second; });
  return rewrite;
}

void eraseUnusedSince(Graph& graph, size_t id) {
  const std::vector<Operation*> recent = graph.operationsSince(id);
  for (auto it = recent.rbegin(); it != recent.rend(); ++it) {
    if (!(*it)->isUsed()) graph.erase(**it);
  }
}

// A body may never run, so what a rule finds wrong in one is left for a run to meet.
Rewrite proposeInBody(const Rule& rule, Operation& root) try {
  // A Scan's body can't define a symbol, and any body's must differ from those around it.
  if (rule.name == kSkipPaddingRule) return noMatch();
  return propose(rule, root);
} catch (const Error& error) {
  return declined(error.what());
}

using Proposer = Rewrite (*)(const Rule&, Operation&);

class Driver {
 public:
  Driver(Graph& graph, std::vector<Rule> rules, Proposer proposer, std::vector<Remark>* remarks)
      : graph_(graph), propose_(proposer), remarks_(remarks) {
    for (Rule& rule : rules) tiers_[rule.priority].rules.push_back(std::move(rule));
  }

  void run() {
    graph_.eraseUnused();
    const size_t firingLimit = 1000 + 200 * graph_.nextId();
    // A change wakes only its neighbours, but a rule may look further, so sweep until all is quiet.
    while (sweep(firingLimit)) {
    }
    if (remarks_ != nullptr) nearMisses_.appendTo(*remarks_);
  }

 private:
  // The rules of one priority, and the operations that they have yet to see, by position.
  struct Tier {
    std::vector<Rule> rules;
    std::set<std::pair<size_t, size_t>> pending;
  };

  // Offers every operation to the rules. Returns whether any fired.
  bool sweep(size_t firingLimit) {
    const size_t firingsBefore = firings_;
    nearMisses_.startSweep();
    for (Operation* operation : graph_.operations()) enqueue(*operation);
    while (step()) {
      if (firings_ > firingLimit)
        fail("the rules never settle; {} keeps firing", quote(lastFired_));
    }
    return firings_ > firingsBefore;
  }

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
    Rewrite rewrite = propose_(rule, root);
    if (rewrite.replacements.empty()) {
      if (remarks_ != nullptr && !rewrite.reason.empty())
        nearMisses_.note(rule, root, std::move(rewrite.reason));
      eraseUnusedSince(graph_, firstNew);
      return false;
    }
    ++firings_;
    lastFired_ = rule.name;
    if (remarks_ != nullptr) nearMisses_.noteFiring(rule, root);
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
    eraseUnusedSince(graph_, firstNew);
    const std::vector<std::string> sources = eraseDead(std::move(replacedIds));

    const std::vector<Operation*> created = graph_.operationsSince(firstNew);
    for (Operation* operation : created) {
      // A rule may say itself where an operation comes from, as one that rebuilds many does.
      if (operation->as<ops::Constant>() == nullptr && operation->sources().empty())
        operation->addSources(sources);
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
      // The work of such a Cast's nodes stays where it is.
      if (!isPlaced(*operation, CastPlacement::Kind::Optional))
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
  Proposer propose_;
  std::vector<Remark>* remarks_;
  std::map<int, Tier, std::greater<>> tiers_;
  std::unordered_map<size_t, size_t> positions_;  // By id.
  NearMisses nearMisses_;
  size_t current_ = 0;
  size_t firings_ = 0;
  std::string lastFired_;
};

// False only if none of them would. Asking costs far less than copying the graph. The rules are a
// copy, because they may remember what they have seen.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
bool mayFire(std::vector<Rule> rules, Graph& graph) {
  for (Operation* operation : graph.operations()) {
    // Skipping an attention's padding defines a symbol, which a trial couldn't take back.
    if (!bodiesOf(operation->op()).empty() || operation->as<ops::Attention>() != nullptr)
      return true;
    for (const Rule& rule : rules) {
      const size_t firstNew = graph.nextId();
      const bool fires = !propose(rule, *operation).replacements.empty();
      eraseUnusedSince(graph, firstNew);
      if (fires) return true;
    }
  }
  return false;
}

// Each body gets its own copy of the rules, made before they have seen any graph.
void rewriteWithBodies(Graph& graph, std::vector<Rule> rules, Proposer proposer,
                       std::vector<Remark>* remarks) {
  const auto rewritten = [&](const Graph& body) {
    Graph copy = body.clone();
    rewriteWithBodies(copy, rules, proposeInBody, remarks);
    return copy;
  };
  for (Operation* operation : graph.operations()) {
    if (!bodiesOf(operation->op()).empty())
      graph.replaceOp(*operation, withBodies(operation->op(), rewritten));
  }
  Driver(graph, std::move(rules), proposer, remarks).run();
}

}  // namespace

void applyRules(Graph& graph, std::vector<Rule> rules, std::vector<Remark>* remarks) {
  rewriteWithBodies(graph, std::move(rules), propose, remarks);
}

void optimize(Graph& graph, std::vector<Rule> rules, std::vector<Remark>* remarks) {
  applyRules(graph, std::move(rules), remarks);
  verify(graph);
}

std::optional<Graph> loweredCopy(Graph& graph, std::vector<Rule> rules,
                                 std::vector<Remark>* remarks) {
  if (rules.empty()) return std::nullopt;
  if (remarks == nullptr && !mayFire(rules, graph)) return std::nullopt;
  Graph copy = graph.clone();
  std::vector<Remark> made;
  applyRules(copy, std::move(rules), &made);
  if (remarks != nullptr) remarks->insert(remarks->end(), made.begin(), made.end());
  const auto isFiring = [](const Remark& remark) { return remark.reason.empty(); };
  if (std::none_of(made.begin(), made.end(), isFiring)) return std::nullopt;
  return copy;
}

}  // namespace mir
