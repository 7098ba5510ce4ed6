#pragma once

#include <cstdint>
#include <mutex>

/// A forked child has only the thread that called fork. Whatever the others had locked stays
/// locked there, and whatever they were changing stays half changed.
namespace mir {

/// How many forks lie between the first process and this one. When it changes, the threads are
/// gone.
uint64_t forkCount();

/// While one lives, a fork on another thread waits. They may nest, and should be brief. Its thread
/// must not wait for anything that a forking thread may hold, such as Python's interpreter lock.
class ForkDelay {
 public:
  ForkDelay() { begin(); }
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay() { end(); }

  /// Whether the calling thread has one.
  static bool isActive();

 private:
  friend class ForkSafeMutex;
  static void begin();
  static void end();
};

/// A mutex that is never locked in a new child, because to hold it is to hold a ForkDelay.
class ForkSafeMutex {
 public:
  void lock() {
    ForkDelay::begin();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkDelay::end();
  }

 private:
  std::mutex mutex_;
};

}  // namespace mir
