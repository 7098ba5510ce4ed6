#include "threads/thread_pool.h"

#include <unistd.h>

#include <chrono>
#include <utility>

#include "mir/support/arithmetic.h"

namespace mir::cpu {
namespace {

uint64_t packRange(uint64_t first, uint64_t end) { return first | end << 32; }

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
  for (std::thread& worker : workers_) {
    if (isForked) {
      worker.detach();
    } else {
      worker.join();
    }
  }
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
    const int64_t first = ceilDivide(job.count * worker, threads_);
    const int64_t end = ceilDivide(job.count * (worker + 1), threads_);
    shares_[worker].range = packRange(first, end);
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
  uint64_t range = share.range;
  while (true) {
    const auto first = static_cast<int64_t>(range & UINT32_MAX);
    const auto end = static_cast<int64_t>(range >> 32);
    if (first == end) return std::nullopt;
    // Its owner takes from the front, and the others from the back.
    const uint64_t rest = isOwn ? packRange(first + 1, end) : packRange(first, end - 1);
    if (share.range.compare_exchange_weak(range, rest)) return isOwn ? first : end - 1;
  }
}

void ThreadPool::work(int worker) {
  int64_t finished = 0;
  for (int i = 0; i < threads_; ++i) {
    Share& share = shares_[(worker + i) % threads_];
    while (const std::optional<int64_t> index = claim(share, /*isOwn=*/i == 0)) {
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
