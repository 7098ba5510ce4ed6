#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "runtime/driver.h"

namespace mir::cuda {

/// The last few bindings that a stream ran, each with a CUDA graph from its second run on.
class GraphCache {
 public:
  GraphCache() = default;
  GraphCache(const GraphCache&) = delete;
  GraphCache& operator=(const GraphCache&) = delete;
  ~GraphCache();

  void execute(CUstream stream, std::span<const int64_t> signature,
               const std::function<void()>& launchAll);

 private:
  struct Entry {
    std::vector<int64_t> signature;
    CUgraphExec graph = nullptr;
    uint64_t lastUse = 0;
  };

  std::array<Entry, 16> entries_;
  uint64_t clock_ = 0;
};

}  // namespace mir::cuda
