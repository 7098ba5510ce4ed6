#pragma once

#include <span>

#include "mir/graph.h"

namespace mir {

/// A copy of the graph that has these of its values as its outputs, and only what they need. It
/// shares the constants' elements.
Graph withOutputs(const Graph& graph, std::span<const NamedValue> outputs);

}  // namespace mir
