#include "runtime/graph_cache.h"

#include <algorithm>
#include <utility>

#include "mir/error.h"

namespace mir::cuda {

bool GraphCache::tryReplay(std::span<const int64_t> signature, CUstream stream) {
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return entry.graph && std::equal(signature.begin(), signature.end(), entry.signature.begin(),
                                     entry.signature.end());
  });
  if (found == entries_.end()) return false;
  entries_.splice(entries_.begin(), entries_, found);
  found->graph->launch(stream);
  return true;
}

void GraphCache::launch(std::span<const int64_t> signature, Recordings steps, CUstream stream) {
  constexpr size_t kMostEntries = 16;
  const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return haveSameStructure(entry.steps, steps);
  });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    prepareGraph(*found, steps);
  } else {
    if (entries_.size() == kMostEntries) entries_.pop_back();
    entries_.emplace_front();
  }
  Entry& entry = entries_.front();
  entry.signature.assign(signature.begin(), signature.end());
  entry.steps = std::move(steps);
  if (entry.graph) {
    entry.graph->launch(stream);
  } else {
    cuda::launch(entry.steps, stream);
  }
}

void GraphCache::prepareGraph(Entry& entry, const Recordings& steps) {
  constexpr int kMostFailures = 3;
  try {
    if (entry.graph) {
      entry.graph->update(entry.steps, steps);
    } else if (entry.failures < kMostFailures) {
      entry.graph.emplace(steps);
    }
  } catch (const Error&) {
    // An error that is not the graph's own comes again from the direct launch.
    entry.graph.reset();
    ++entry.failures;
  }
}

}  // namespace mir::cuda
