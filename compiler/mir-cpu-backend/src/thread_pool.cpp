#include "thread_pool.h"

#include <unistd.h>

#include <chrono>
#include <utility>

#include "mir/support/arithmetic.h"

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
  for (int worker = 0; worker < threads_; ++worker) {
    const auto endOf = [&](int64_t shares) -> uint64_t {
      return ceilDivide(job.count * shares, threads_);
    };
    shares_[worker].range = endOf(worker) | endOf(worker + 1) << 32;
  }
  ++generation_;
  generation_.notify_all();
  work(0);
  // This waits for tasks and not for threads, so one that is slow to wake delays nothing.
  while (!spinUntil([&] { return unfinished_ == 0; })) std::this_thread::yield();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  return true;
}

std::optional<int64_t> ThreadPool::claim(Share& share, bool isOwn) {
  for (uint64_t range = share.range; (range & UINT32_MAX) != range >> 32;) {
    if (share.range.compare_exchange_weak(range, isOwn ? range + 1 : range - (uint64_t{1} << 32)))
      return isOwn ? range & UINT32_MAX : (range >> 32) - 1;
  }
  return std::nullopt;
}

void ThreadPool::work(int worker) {
  int64_t finished = 0;
  for (int i = 0; i < threads_; ++i) {
    while (const std::optional<int64_t> index = claim(shares_[(worker + i) % threads_], i == 0)) {
      // Until it is counted as finished, a task keeps the job from being replaced.
      try {
        job_.call(job_.task, *index, worker);
      } catch (...) {
        const std::scoped_lock lock(failureMutex_);
        if (!failure_) failure_ = std::current_exception();
      }
      ++finished;
    }
  }
  if (finished > 0) unfinished_ -= finished;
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
