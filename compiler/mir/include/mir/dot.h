#pragma once

#include <iosfwd>

#include "mir/graph.h"

namespace mir {

/// Draws the graph for Graphviz. Only work gets a box: constants and views are written into the
/// boxes that read them, and boxes are grouped by the layer that their names point to.
void printDot(const Graph& graph, std::ostream& out);

}  // namespace mir
