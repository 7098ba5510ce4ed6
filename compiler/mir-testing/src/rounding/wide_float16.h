#pragma once

#include <optional>

#include "mir/graph.h"

namespace mir::checking {

/// A float16 model has a second right answer, in which float32 is kept between nodes. This is the
/// graph that gives it on the interpreter, or nothing if there is no float16. It still rounds at a
/// Cast, at the outputs, and on the way into a body or a container.
std::optional<Graph> withWideFloat16(const Graph& graph);

/// That answer. Nothing if there is no float16, or if the graph can't run that way.
std::optional<std::vector<Tensor>> interpretWidely(const Graph& graph,
                                                   std::span<const Tensor> inputs);

/// What Cast gives.
Tensor convertedTo(ElementType type, const Tensor& x);

}  // namespace mir::checking
