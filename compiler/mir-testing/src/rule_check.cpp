// Checks each rewrite as it is made, between the values that the old and the new operations share.

#include <algorithm>
#include <climits>
#include <unordered_set>

#include "checks.h"
#include "mir/loading.h"
#include "mir/support/format.h"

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
                  Values& values) {
  const Operations behind = coneOf(to, [](Value) { return false; });
  const std::unordered_set<const Operation*> kept(behind.begin(), behind.end());
  const auto isShared = [&](Value value) { return kept.contains(&value.producer()); };
  const Example old = extract(from, values, {.isCut = isShared});

  std::string problem;
  try {
    if (const auto divergence = findDivergence(old.graph, old.inputs, values.of(to)))
      problem = divergence->toString();
  } catch (const Error& error) {
    problem = error.what();
  }
  if (problem.empty()) return;
  Operations replaced = coneOf(from, isShared);
  replaced.push_back(&from[0].producer());
  throw findingAt({Fault::Kind::Rule, rule.name, sourcesOf(replaced), problem}, from, values);
}

// Returns whether the rule fired.
bool applyChecked(const Rule& rule, Operation& root, Values& values, Rewrite& rewrite) {
  std::vector<Value> from;
  std::vector<Value> to;
  try {
    rewrite = rule.apply(root);
    for (const auto& [before, after] : rewrite.replacements) {
      if (before == after) continue;
      from.push_back(before);
      to.push_back(after);
    }
    if (from.empty()) return false;
    values.prune(root.graph());
    // Most rewrites change no bit.
    if (values.of(from) == values.of(to)) return true;
  } catch (const Error& error) {
    throw findingAt({Fault::Kind::Rule, rule.name, root.sources(), error.what()}, resultsOf(root),
                    values);
  }
  checkRewrite(rule, from, to, values);
  for (size_t i = 0; i < to.size(); ++i) {
    if (!to[i].producer().operands().empty()) values.set(to[i], values.of(from[i]));
  }
  return true;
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

}  // namespace

size_t checkRules(Graph& graph, const LoadOptions& options, Recording& recording) {
  std::vector<Rule> rules = rulesFor(options);
  size_t firings = 0;
  Values* values = nullptr;  // Null in a body that never ran.
  for (Rule& rule : rules) {
    rule.apply = [rule, &values, &firings](Operation& root) {
      if (values == nullptr) return rule.apply(root);
      Rewrite rewrite;
      firings += applyChecked(rule, root, *values, rewrite) ? 1 : 0;
      return rewrite;
    };
  }

  // Each graph gets a fresh copy of the rules, so this one's first call says that a graph begins.
  std::vector<Body> bodies;
  appendBodies(graph, bodies);
  size_t next = 0;
  Values inBody;
  const auto enterGraph = [&, isFirst = true](Operation& root) mutable {
    if (!std::exchange(isFirst, false)) return noMatch();
    values = &recording[&graph];
    if (&root.graph() == &graph) return noMatch();
    const auto recorded = recording.find(bodies.at(next++).get());
    values = recorded != recording.end() ? &inBody : nullptr;
    if (values != nullptr) inBody = valuesForCopy(root.graph(), *recorded->first, recorded->second);
    return noMatch();
  };
  rules.insert(rules.begin(), {"enter-graph", INT_MAX, enterGraph});
  runPasses(graph, std::move(rules), options);
  return firings;
}

}  // namespace mir::checking
