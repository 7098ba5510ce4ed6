#pragma once

#include "mir/graph.h"

namespace mir::test {

/// Throws unless the graph comes back the same from its text and from a .mir file, both as it is
/// and after the rules.
void checkRoundTrips(const Graph& graph);

}  // namespace mir::test
