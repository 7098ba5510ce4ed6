#include "thread_pool.h"

#include <unistd.h>

#include <chrono>
#include <utility>

namespace mir::cpu {
namespace {

// Returns whether `isDone` came true within a fraction of a millisecond.
bool spinUntil(const auto& isDone) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(300);
  do {
    for (int spin = 0; spin < 32; ++spin) {
      if (isDone()) return true;
#ifdef __x86_64__
      __builtin_ia32_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

}  // namespace

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  // A forked child has none of the threads, and would wait for ever. Its callers do all the work.
  const bool isForked = workersProcess_ != getpid();
  for (std::thread& worker : workers_) isForked ? worker.detach() : worker.join();
}

bool ThreadPool::tryInParallel(const Job& job) {
  const std::unique_lock lock(busy_, std::try_to_lock);
  if (!lock) return false;
  if (workers_.empty()) workersProcess_ = getpid();
  while (std::ssize(workers_) + 1 < threads_) {
    workers_.emplace_back(&ThreadPool::serve, this, static_cast<int>(workers_.size()) + 1);
  }
  job_ = job;
  unfinished_ = job.count;
  unclaimed_ = job.count;
  ++generation_;
  generation_.notify_all();
  work(0);
  // This waits for tasks and not for threads, so one that is slow to wake delays nothing.
  while (!spinUntil([&] { return unfinished_ == 0; })) std::this_thread::yield();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  return true;
}

void ThreadPool::work(int worker) {
  for (int64_t left = unclaimed_; left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    // Holding a task keeps the job from being replaced.
    try {
      job_.call(job_.task, job_.count - left, worker);
    } catch (...) {
      const std::scoped_lock lock(failureMutex_);
      if (!failure_) failure_ = std::current_exception();
    }
    --unfinished_;
    left = unclaimed_;
  }
}

void ThreadPool::serve(int worker) {
  while (true) {
    const uint32_t seen = generation_;
    if (stopping_) return;
    work(worker);
    if (!spinUntil([&] { return generation_ != seen; })) generation_.wait(seen);
  }
}

}  // namespace mir::cpu
