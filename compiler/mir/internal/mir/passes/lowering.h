#pragma once

#include <optional>
#include <vector>

#include "mir/backend.h"
#include "mir/passes.h"

namespace mir {

/// `optimize`, without the check of the whole graph at its end.
void applyRules(Graph& graph, std::vector<Rule> rules, std::vector<Remark>* remarks);

/// The backend's own rules, and those that spare it what it doesn't take. It must outlive them.
std::vector<Rule> loweringRulesOf(const Backend& backend);

/// A copy of the graph after a backend's rules, or nothing if none of them fires. The graph itself
/// stays as it was, and so portable.
std::optional<Graph> loweredCopy(Graph& graph, std::vector<Rule> rules,
                                 std::vector<Remark>* remarks);

}  // namespace mir
