#pragma once

#include <cassert>
#include <cstdint>

#include "mir/support/memory.h"

namespace mir::cpu {

/// Hands out aligned pieces of one worker's share of a kernel's workspace. Pass it by value, and
/// what a callee took is free again on return.
class Scratch {
 public:
  Scratch(std::byte* workspace, size_t bytesPerWorker, int worker)
      : next_(workspace + alignedSize(bytesPerWorker) * worker),
        end_(next_ + alignedSize(bytesPerWorker)) {}

  /// What `take` uses up.
  template <class T = std::byte>
  static size_t bytesFor(int64_t count) {
    return alignedSize(count * sizeof(T));
  }

  template <class T = std::byte>
  T* take(int64_t count) {
    std::byte* const piece = next_;
    next_ += bytesFor<T>(count);
    assert(next_ <= end_);
    return reinterpret_cast<T*>(piece);
  }

 private:
  std::byte* next_;
  [[maybe_unused]] std::byte* end_;
};

}  // namespace mir::cpu
