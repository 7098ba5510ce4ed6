#include "threads/thread_pool.h"

#include <chrono>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "mir/support/arithmetic.h"
#include "mir/support/denormals.h"
#include "mir/support/fork.h"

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

// The threads of one process, and all that they share.
class ThreadPool::Workers {
 public:
  explicit Workers(int threads) : threads_(threads), shares_(threads) {}
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers();

  // A forked child must neither use nor destroy its parent's. Their threads are gone, perhaps in
  // the middle of a job, and the threads' handles may name new threads of the child's.
  bool areInherited() const { return forks_ != forkCount(); }
  bool tryInParallel(const Job& job);

 private:
  // The tasks of one worker that nobody has begun: the first in the low half, the end in the high.
  struct alignas(64) Share {
    std::atomic<uint64_t> range = 0;
  };

  static std::optional<int64_t> claim(Share& share, bool isOwn);
  void work(int worker);
  void serve(int worker);

  uint64_t forks_ = forkCount();
  int threads_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  std::mutex busy_;
  Job job_ = {};
  bool flushesDenormals_ = false;
  std::mutex failureMutex_;
  std::exception_ptr failure_;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> generation_ = 0;
  std::atomic<bool> stopping_ = false;
};

ThreadPool::~ThreadPool() {
  const Workers* current = workers_;
  if (current != nullptr && !current->areInherited()) delete current;
}

bool ThreadPool::tryInParallel(const Job& job) { return workers().tryInParallel(job); }

ThreadPool::Workers& ThreadPool::workers() {
  Workers* current = workers_;
  if (current != nullptr && !current->areInherited()) return *current;
  auto fresh = std::make_unique<Workers>(threads_);
  const bool isFirst = workers_.compare_exchange_strong(current, fresh.get());
  return isFirst ? *fresh.release() : *current;
}

ThreadPool::Workers::~Workers() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

bool ThreadPool::Workers::tryInParallel(const Job& job) {
  const std::unique_lock lock(busy_, std::try_to_lock);
  if (!lock) return false;
  while (std::ssize(workers_) + 1 < threads_) {
    workers_.emplace_back(&Workers::serve, this, static_cast<int>(workers_.size()) + 1);
  }
  flushesDenormals_ = flushesDenormals();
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

std::optional<int64_t> ThreadPool::Workers::claim(Share& share, bool isOwn) {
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

void ThreadPool::Workers::work(int worker) {
  int64_t finished = 0;
  for (int i = 0; i < threads_; ++i) {
    Share& share = shares_[(worker + i) % threads_];
    while (const std::optional<int64_t> index = claim(share, /*isOwn=*/i == 0)) {
      // Until it is counted as finished, a task keeps the job from being replaced.
      if (finished == 0) setFlushesDenormals(flushesDenormals_);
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

void ThreadPool::Workers::serve(int worker) {
  while (true) {
    const uint32_t seen = generation_;
    if (stopping_) return;
    work(worker);
    if (!spinUntil([&] { return generation_ != seen; })) generation_.wait(seen);
  }
}

}  // namespace mir::cpu
