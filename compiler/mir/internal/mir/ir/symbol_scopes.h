#pragma once

#include <unordered_map>
#include <vector>

#include "mir/dims/symbols.h"
#include "mir/graph.h"

/// A graph may get thousands of symbols from data. With these, no step of a run looks at them all.
namespace mir {

/// A graph's requirements, by the operation that defines the last of their symbols.
class WaitingRequirements {
 public:
  explicit WaitingRequirements(const Graph& graph);

  /// Checks those that were waiting for the symbols that `definer` has just bound.
  void checkAfter(const Operation& definer, const Bindings& bindings) const;

 private:
  std::unordered_map<const Operation*, std::vector<const Requirement*>> byDefiner_;
};

/// Passes a body the symbols of the graphs around it.
class OuterSymbols {
 public:
  /// The body must outlive it.
  explicit OuterSymbols(const Graph& body) : body_(&body) {}

  /// Sets `inner` to at least those of `outer` that the body mentions.
  void pass(const Bindings& outer, Bindings& inner);

 private:
  const Graph* body_;
  std::optional<std::vector<SymbolId>> mentioned_;
};

}  // namespace mir
