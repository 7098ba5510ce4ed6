#pragma once

#include <span>

#include "mir/plan.h"

namespace mir {

/// How a decoder's graph is changed before it is compiled.
struct Adaptation {
  /// Unless it is null, this output gets only its last n rows, and a new last input, a bool[0, n],
  /// says how many. So one program serves a prompt and a step that wants every position.
  Value logits = {};
  /// Those of these caches that are float32 become float16.
  std::span<const Tie> narrowedCaches = {};
};

Graph adaptedGraph(const Graph& graph, const Adaptation& adaptation);

}  // namespace mir
