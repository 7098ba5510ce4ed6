#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace mir {

/// Compares what a Context's runs use with what it holds, to tell when a spike has passed.
class MemoryUse {
 public:
  /// Tells this run from the ones before.
  uint64_t run() const { return run_; }
  void add(size_t usedBytes) { usedBytes_ += usedBytes; }

  /// Returns whether enough runs in a row have left most of `heldBytes` unused.
  bool endRun(size_t heldBytes) {
    // Fresh pages must be mapped and cleared, so sizes that come and go should keep theirs.
    constexpr int kLeanRunsToShrink = 16;
    constexpr size_t kLeastSurplus = size_t{4} << 20;
    const bool isLean = heldBytes > usedBytes_ + std::max(usedBytes_, kLeastSurplus);
    leanRuns_ = isLean ? leanRuns_ + 1 : 0;
    usedBytes_ = 0;
    ++run_;
    return leanRuns_ >= kLeanRunsToShrink;
  }

 private:
  uint64_t run_ = 1;
  size_t usedBytes_ = 0;
  int leanRuns_ = 0;
};

}  // namespace mir
