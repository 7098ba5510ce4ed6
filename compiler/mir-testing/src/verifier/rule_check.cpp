// Checks each rewrite as it is made, between the values that the old and the new operations share.

#include <algorithm>
#include <climits>
#include <unordered_set>

#include "mir/loading.h"
#include "mir/support/format.h"
#include "verifier/checks.h"

namespace mir::checking {
namespace {

using Operations = std::vector<const Operation*>;

std::vector<std::string> sourcesOf(const Operations& operations) {
  constexpr size_t kMost = 32;
  std::vector<std::string> names;
  for (const Operation* operation : operations) {
    for (const std::string& name : operation->sources()) {
      if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
    }
  }
  if (names.size() > kMost) names.erase(names.begin(), names.end() - kMost);
  return names;
}

// Throws a Finding unless each new value is the old one, to within the old one's rounding.
void checkRewrite(const Rule& rule, const std::vector<Value>& from, const std::vector<Value>& to,
                  Values& values, Tally& tally) {
  const Operations behind = coneOf(to, [](Value) { return false; });
  const std::unordered_set<const Operation*> kept(behind.begin(), behind.end());
  const auto isShared = [&](Value value) { return kept.contains(&value.producer()); };
  const Example old = extract(from, values, {.isCut = isShared});
  Operations replaced = coneOf(from, isShared);
  replaced.push_back(&from[0].producer());
  const std::vector<std::string> sources = sourcesOf(replaced);
  const auto blame = [&](const std::string& problem) {
    return findingAt({Fault::Kind::Rule, rule.name, sources, problem}, from, values);
  };

  Judgement judgement;
  try {
    judgement = judge(old.graph, old.inputs, values.of(to));
  } catch (const Error& error) {
    throw blame(error.what());
  }
  if (judgement.divergence) throw blame(judgement.divergence->toString());
  if (!judgement.checkedNothing()) ++tally.rewrites;
  std::string what = "the rule " + quote(rule.name);
  if (!sources.empty()) what += fmt::format(" (node {})", quoteAll(sources));
  tally.noteUnchecked(what, judgement);
}

Rewrite applyChecked(const Rule& rule, Operation& root, Values& values, Tally& tally) {
  Rewrite rewrite;
  std::vector<Value> from;
  std::vector<Value> to;
  try {
    rewrite = rule.apply(root);
    for (const auto& [before, after] : rewrite.replacements) {
      if (before == after) continue;
      from.push_back(before);
      to.push_back(after);
    }
    if (from.empty()) return rewrite;
    values.prune(root.graph());
    // Most rewrites change no bit.
    if (values.of(from) == values.of(to)) {
      ++tally.rewrites;
      return rewrite;
    }
  } catch (const Error& error) {
    throw findingAt({Fault::Kind::Rule, rule.name, root.sources(), error.what()}, resultsOf(root),
                    values);
  }
  checkRewrite(rule, from, to, values, tally);
  for (size_t i = 0; i < to.size(); ++i) {
    if (!to[i].producer().operands().empty()) values.set(to[i], values.of(from[i]));
  }
  return rewrite;
}

// In the order in which the passes take them: each after its own bodies.
void appendBodies(const Graph& graph, std::vector<Body>& bodies) {
  for (const Operation* operation : graph.operations()) {
    for (const Body& body : bodiesOf(operation->op())) {
      appendBodies(*body, bodies);
      bodies.push_back(body);
    }
  }
}

// The passes work on a copy of a body, whose operations come in the same order.
Values valuesForCopy(const Graph& copy, const Graph& body, Values& recorded) {
  Values values;
  values.bindings = recorded.bindings;
  const std::vector<Operation*> originals = body.operations();
  const std::vector<Operation*> copies = copy.operations();
  for (size_t i = 0; i < copies.size(); ++i) {
    for (size_t k = 0; k < copies[i]->resultCount(); ++k)
      values.set(copies[i]->result(k), recorded.of(originals.at(i)->result(k)));
  }
  return values;
}

// Follows one run of some rules through a graph and its bodies.
class RuleChecker {
 public:
  RuleChecker(const Graph& graph, Recording& recording, Tally& tally)
      : graph_(graph), recording_(recording), tally_(tally) {
    appendBodies(graph, bodies_);
  }

  // The same rules, checked. The checker must outlive them.
  std::vector<Rule> watching(std::vector<Rule> rules) {
    for (Rule& rule : rules) {
      rule.apply = [this, rule](Operation& root) {
        return values_ != nullptr ? applyChecked(rule, root, *values_, tally_) : rule.apply(root);
      };
    }
    // Each graph gets a fresh copy of the rules, so this one's first call says that a graph begins.
    const auto noticeGraph = [this, hasEntered = false](Operation& root) mutable {
      if (!hasEntered) enter(root.graph());
      hasEntered = true;
      return noMatch();
    };
    rules.insert(rules.begin(), {"enter-graph", INT_MAX, noticeGraph});
    return rules;
  }

 private:
  void enter(const Graph& graph) {
    if (&graph == &graph_) {
      values_ = &recording_[&graph_];
      return;
    }
    const Graph& body = *bodies_.at(enteredBodies_);
    ++enteredBodies_;
    const auto recorded = recording_.find(&body);
    if (recorded == recording_.end()) {
      values_ = nullptr;
      return;
    }
    inBody_ = valuesForCopy(graph, body, recorded->second);
    values_ = &inBody_;
  }

  const Graph& graph_;
  Recording& recording_;
  Tally& tally_;
  std::vector<Body> bodies_;
  size_t enteredBodies_ = 0;
  Values inBody_;
  Values* values_ = nullptr;  // Null in a body that never ran.
};

// The passes replace every body, so what was recorded of the old ones is of no more use.
void recordBodiesAgain(const Graph& graph, std::span<const Tensor> inputs, Recording& recording) {
  std::erase_if(recording, [&](const auto& entry) { return entry.first != &graph; });
  std::vector<Body> bodies;
  appendBodies(graph, bodies);
  if (!bodies.empty()) recording.merge(record(graph, inputs));
}

}  // namespace

void checkRules(Graph& graph, std::span<const Tensor> inputs, const Backend& backend,
                const LoadOptions& options, Recording& recording, Tally& tally) {
  RuleSets rules = rulesFor(options, backend);
  RuleChecker passes(graph, recording, tally);
  runPasses(graph, passes.watching(std::move(rules.passes)), options);
  if (rules.lowering.empty()) return;
  recordBodiesAgain(graph, inputs, recording);
  RuleChecker lowering(graph, recording, tally);
  runLowering(graph, lowering.watching(std::move(rules.lowering)), options);
}

}  // namespace mir::checking
