#pragma once

#include <iosfwd>
#include <string>
#include <string_view>

#include "mir/graph.h"

namespace mir {

/// Writes the text form, which docs/ir.md describes. It holds the whole graph, weights included.
void printText(const Graph& graph, std::ostream& out);
std::string toText(const Graph& graph);

/// Reads the text form. Errors name the line.
Graph parseText(std::string_view text);

}  // namespace mir
