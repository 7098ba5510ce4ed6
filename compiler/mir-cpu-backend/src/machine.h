#pragma once

#include <algorithm>
#include <cassert>
#include <memory>
#include <string_view>
#include <utility>

#include "mir/backend.h"
#include "mir/support/arithmetic.h"
#include "mir/support/memory.h"
#include "simd/simd.h"
#include "thread_pool.h"

namespace mir::cpu {

/// The size of equal parts of `total` that are at most about `limit`, as a multiple of `multiple`.
inline int64_t evenPart(int64_t total, int64_t limit, int64_t multiple = 1) {
  return total <= limit ? std::max<int64_t>(total, 1)
                        : roundUp(ceilDivide(total, ceilDivide(total, limit)), multiple);
}

/// What kernels know of the computer. It outlives them.
struct Machine {
  /// `threads` may be 0, for every CPU that is allowed.
  Machine(const Simd& simd, int threads, bool roundsToBf16);

  /// Into how many tasks to split `work`, counted in multiply-adds or the like.
  int64_t tasksFor(double work) const;

  /// Calls `body(first, last, worker)` on ranges that cover [0, count), where each item costs
  /// `work`.
  void forRanges(int64_t count, double work, const auto& body) const {
    const int64_t tasks = std::min(count, tasksFor(work * static_cast<double>(count)));
    pool.run(tasks, [&](int64_t task, int worker) {
      body(count * task / tasks, count * (task + 1) / tasks, worker);
    });
  }

  bool has(Words words) const { return simd.multiply[static_cast<int>(words)] != nullptr; }

  Simd simd;
  /// Whether the user lets products with constant weights be done in bfloat16.
  bool roundsToBf16;
  int64_t level1Bytes;
  int64_t level2Bytes;
  mutable ThreadPool pool;
};

/// The best instruction set that the CPU has and `cap` allows. Throws if `cap` is not a name.
Simd chooseSimd(std::string_view cap);

/// Hands out aligned pieces of one worker's share of a kernel's workspace. Pass it by value, and
/// what a callee took is free again on return.
class Scratch {
 public:
  Scratch(std::byte* workspace, size_t bytesPerWorker, int worker)
      : next_(workspace + alignedSize(bytesPerWorker) * worker),
        end_(next_ + alignedSize(bytesPerWorker)) {}

  /// The size of a workspace for all the workers.
  static size_t total(const Machine& machine, size_t bytesPerWorker) {
    return alignedSize(bytesPerWorker) * machine.pool.threads();
  }

  /// What `take` uses up.
  template <class T>
  static size_t bytesFor(int64_t count) {
    return alignedSize(count * sizeof(T));
  }

  template <class T>
  T* take(int64_t count) {
    assert(next_ + bytesFor<T>(count) <= end_);
    return reinterpret_cast<T*>(std::exchange(next_, next_ + bytesFor<T>(count)));
  }

 private:
  std::byte* next_;
  [[maybe_unused]] std::byte* end_;
};

std::shared_ptr<const Backend> createBackend(const Simd& simd, int threads, bool roundsToBf16);

}  // namespace mir::cpu
