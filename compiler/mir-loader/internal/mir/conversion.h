#pragma once

#include <vector>

#include "mir/open_model.h"

namespace mir {

/// The parts of a .mir file that runs all that the model does. `optimised` is the model's graph
/// after the passes of `options`, or null if it has no one graph.
std::vector<Part> convertedParts(const OpenModel& model, const Graph* optimised,
                                 const LoadOptions& options);

}  // namespace mir
