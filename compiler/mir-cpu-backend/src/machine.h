#pragma once

#include <algorithm>
#include <memory>

#include "instruction_sets/target.h"
#include "mir/backend.h"
#include "mir/support/arithmetic.h"
#include "threads/scratch.h"
#include "threads/thread_pool.h"

namespace mir::cpu {

/// The size of equal parts of `total` that are at most about `limit`, as a multiple of `multiple`.
inline int64_t evenPart(int64_t total, int64_t limit, int64_t multiple = 1) {
  if (total <= limit) return std::max<int64_t>(total, 1);
  const int64_t parts = ceilDivide(total, limit);
  return roundUp(ceilDivide(total, parts), multiple);
}

/// The work of one elementwise function on one element, where a multiply-add in a product is 1.
inline constexpr double kWorkOfFunction = 4;

/// What kernels know of the computer. It outlives them.
struct Machine {
  /// `threads` may be 0, for every CPU that is allowed.
  Machine(Target target, int threads, bool roundsToBf16);

  /// Into how many tasks to split `work`, counted in multiply-adds or the like.
  int64_t tasksFor(double work) const;
  /// Into how many tasks to split each of `count` items that cost `work` apiece.
  int64_t tasksForEach(int64_t count, double work) const {
    return ceilDivide(tasksFor(work * static_cast<double>(count)), count);
  }

  /// Calls `body(first, last, worker)` on ranges that cover [0, count), where each item costs
  /// `work`.
  void forRanges(int64_t count, double work, const auto& body) const {
    const int64_t tasks = std::min(count, tasksFor(work * static_cast<double>(count)));
    pool.run(tasks, [&](int64_t task, int worker) {
      body(count * task / tasks, count * (task + 1) / tasks, worker);
    });
  }

  /// The size of a workspace from which each worker can make a Scratch.
  size_t workspaceFor(size_t bytesPerWorker) const {
    return alignedSize(bytesPerWorker) * pool.threads();
  }

  const InstructionSet& isa;
  /// The most preferred first.
  std::vector<const Microkernel*> microkernels;
  /// Whether the user lets products with constant weights be done in bfloat16.
  bool roundsToBf16;
  int64_t level1Bytes;
  int64_t level2Bytes;
  mutable ThreadPool pool;
};

std::shared_ptr<const Backend> createBackend(Target target, int threads, bool roundsToBf16);

}  // namespace mir::cpu
