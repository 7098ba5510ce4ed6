#pragma once

#include <map>
#include <memory>

#include "mir/loader.h"
#include "runnable.h"

namespace mir {

/// The programs for callers that want only some of a model's outputs. Each is compiled when it is
/// first asked for, and shares the whole program's packed weights.
class OutputSubsets {
 public:
  /// The positions must rise. Null if the whole program is to serve them.
  std::shared_ptr<Runnable> find(const Runnable& whole, const std::vector<size_t>& outputs,
                                 const LoadOptions& options);
  void releaseMemory();

 private:
  ForkSafeMutex mutex_;
  std::map<std::vector<size_t>, std::shared_ptr<Runnable>> byOutputs_;
};

}  // namespace mir
