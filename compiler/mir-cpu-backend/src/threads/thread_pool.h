#pragma once

#include <atomic>
#include <cstdint>

namespace mir::cpu {

/// Threads that spin briefly between jobs, because the next kernel is usually microseconds away,
/// and then sleep. They start with the first job that can use them, and again in a forked child.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : threads_(threads) {}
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

  class Workers;

  /// False if another caller has the threads.
  bool tryInParallel(const Job& job);
  Workers& workers();

  int threads_;
  std::atomic<Workers*> workers_ = nullptr;
};

}  // namespace mir::cpu
