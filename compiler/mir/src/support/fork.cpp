#include "mir/support/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace mir {
namespace {

std::atomic<uint64_t> forks = 0;
std::atomic<int> delayingThreads = 0;
std::atomic<int> forkingThreads = 0;
thread_local int ownDelays = 0;
thread_local bool isForking = false;

// Forks are rare, so whoever waits can poll, and the usual path needs no lock.
void waitUntil(const auto& isDone) {
  while (!isDone()) std::this_thread::sleep_for(std::chrono::microseconds(50));
}

int ownShare() { return ownDelays > 0 ? 1 : 0; }

void beforeFork() {
  isForking = true;
  ++forkingThreads;
  waitUntil([] { return delayingThreads == ownShare(); });
}

void afterForkInParent() {
  --forkingThreads;
  isForking = false;
}

void afterForkInChild() {
  ++forks;
  delayingThreads = ownShare();
  forkingThreads = 0;
  isForking = false;
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork(beforeFork, afterForkInParent, afterForkInChild);

}  // namespace

uint64_t forkCount() { return forks.load(std::memory_order_relaxed); }

bool ForkDelay::isActive() { return ownDelays > 0; }

void ForkDelay::begin() {
  ++ownDelays;
  if (ownDelays > 1) return;
  ++delayingThreads;
  // A fork that is already waiting goes first, or busy threads could put it off for ever. The
  // forking thread itself comes here only from another library's fork handler.
  while (forkingThreads > 0 && !isForking) {
    --delayingThreads;
    waitUntil([] { return forkingThreads == 0; });
    ++delayingThreads;
  }
}

void ForkDelay::end() {
  --ownDelays;
  if (ownDelays == 0) --delayingThreads;
}

}  // namespace mir
