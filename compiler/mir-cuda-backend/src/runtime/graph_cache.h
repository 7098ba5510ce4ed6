#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "runtime/captured_graph.h"

namespace mir::cuda {

/// The last few runs of a stream that differed in structure, each with a CUDA graph from the second
/// of its kind on. So one graph serves a decoder's steps, and callers whose tensors move.
class GraphCache {
 public:
  /// Launches nothing, and returns false, unless a graph holds the run with this signature.
  bool tryReplay(std::span<const int64_t> signature, CUstream stream);
  /// Through a graph if it can, and one command at a time otherwise.
  void launch(std::span<const int64_t> signature, Recordings steps, CUstream stream);

 private:
  struct Entry {
    std::vector<int64_t> signature = {};
    Recordings steps = {};
    std::optional<CapturedGraph> graph = {};
    int failures = 0;
  };

  static void prepareGraph(Entry& entry, const Recordings& steps);

  std::list<Entry> entries_;  // The most recently used first.
};

}  // namespace mir::cuda
