#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "mir/evaluator.h"
#include "mir/graph.h"

namespace mir {

/// A rule's answer for one operation.
struct Rewrite {
  /// Each value and what replaces it, which must have the same type.
  std::vector<std::pair<Value, Value>> replacements;
  /// Why a near miss was left alone.
  std::string reason;
};

inline Rewrite noMatch() { return {}; }
inline Rewrite declined(std::string reason) { return {{}, std::move(reason)}; }
inline Rewrite replaced(const Operation& root, Value with) { return {{{root.result(), with}}, {}}; }

/// A named rewrite. `apply` may add operations but changes none; the driver makes the replacement,
/// removes what that leaves dead, and gives the new operations their sources.
struct Rule {
  std::string name;
  /// No rule is tried while one of higher priority can still fire.
  int priority = 0;
  std::function<Rewrite(Operation& root)> apply;
};

/// The priorities of the built-in rules.
namespace priority {
inline constexpr int kKeepQuantized = 600;
inline constexpr int kSimplify = 500;
inline constexpr int kRecognise = 400;
inline constexpr int kFoldIntoProduct = 300;
inline constexpr int kFuseRegion = 200;
inline constexpr int kFuseEpilogue = 100;
inline constexpr int kFuseLayer = 50;
}  // namespace priority

/// The built-in rules, which docs/passes.md lists.
std::vector<Rule> standardRules(Evaluator evaluator);

/// A rule that fired or, if it has a reason, nearly did.
struct Remark {
  std::string rule;
  std::vector<std::string> sources;
  std::string reason;
};

/// Runs the rules to a fixed point, removing dead code as it goes. The result is deterministic.
/// `remarks` receives each firing in order, and then the near misses that remain.
void optimize(Graph& graph, std::vector<Rule> rules, std::vector<Remark>* remarks = nullptr);

}  // namespace mir
