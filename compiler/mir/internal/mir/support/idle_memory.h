#pragma once

#include <atomic>
#include <functional>
#include <list>

#include "mir/error.h"

namespace mir {

/// The refusal of an allocation.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// Memory that its owner keeps only to be quick next time, and gives up when any thread runs short.
/// The owner locks this, as it would a mutex, for as long as it uses that memory.
class IdleMemory {
 public:
  /// `release` is called on any thread, but never while this is locked. It must not allocate.
  explicit IdleMemory(std::function<void()> release);
  IdleMemory(const IdleMemory&) = delete;
  IdleMemory& operator=(const IdleMemory&) = delete;
  ~IdleMemory();

  void lock();
  void unlock() { isLocked_.store(false, std::memory_order_release); }

  /// Releases all in the process that isn't locked.
  static void releaseAll();

 private:
  bool tryLock() { return !isLocked_.exchange(true, std::memory_order_acquire); }

  std::function<void()> release_;
  std::atomic<bool> isLocked_ = false;
  std::list<IdleMemory*>::iterator registration_;
};

}  // namespace mir
