#pragma once

#include <vector>

#include "mir/graph.h"

namespace mir::test {

struct RandomCase {
  Graph graph;
  /// Two sets of inputs, of different sizes if the graph has symbols.
  std::vector<std::vector<Tensor>> inputs;
};

/// A valid graph of primitives, made of what the rules look for and of near misses. It depends on
/// the seed alone.
RandomCase randomCase(uint64_t seed);

}  // namespace mir::test
