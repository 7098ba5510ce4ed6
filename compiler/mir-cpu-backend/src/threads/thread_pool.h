#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

namespace mir::cpu {

/// Threads that spin briefly between jobs, because the next kernel is usually microseconds away,
/// and then sleep. They start with the first job that can use them.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : threads_(threads), shares_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  /// The caller counts as one.
  int threads() const { return threads_; }

  /// Calls `task(index, worker)` for each index below `count` (at most 2^32 - 1), and rethrows the
  /// first exception. `worker` is below threads(), and no two tasks of one call that run at once
  /// share it. Each worker has its own stretch of the indices, so that it meets the same data from
  /// one call to the next, and then helps the others from their far ends.
  template <class Task>
  void run(int64_t count, const Task& task) {
    const auto call = [](const void* erased, int64_t index, int worker) {
      (*static_cast<const Task*>(erased))(index, worker);
    };
    if (count > 1 && threads_ > 1 && tryInParallel({call, &task, count})) return;
    for (int64_t index = 0; index < count; ++index) task(index, 0);
  }

 private:
  struct Job {
    void (*call)(const void* task, int64_t index, int worker);
    const void* task;
    int64_t count;
  };

  /// The tasks of one worker that nobody has begun: the first in the low half, the end in the high.
  struct alignas(64) Share {
    std::atomic<uint64_t> range = 0;
  };

  /// False if another caller has the threads.
  bool tryInParallel(const Job& job);
  static std::optional<int64_t> claim(Share& share, bool isOwn);
  void work(int worker);
  void serve(int worker);

  int threads_;
  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  int workersProcess_ = 0;
  std::mutex busy_;
  Job job_ = {};
  std::mutex failureMutex_;
  std::exception_ptr failure_;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> generation_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace mir::cpu
