#include "mir/support/idle_memory.h"

#include <thread>

#include "mir/support/fork.h"

namespace mir {
namespace {

ForkSafeMutex registryMutex;

// Call it with the mutex. It is never destroyed, because a static Session may outlive any other
// static.
std::list<IdleMemory*>& registry() {
  static auto* const all = new std::list<IdleMemory*>;
  return *all;
}

}  // namespace

IdleMemory::IdleMemory(std::function<void()> release) : release_(std::move(release)) {
  const std::scoped_lock lock(registryMutex);
  registration_ = registry().insert(registry().end(), this);
}

IdleMemory::~IdleMemory() {
  const std::scoped_lock lock(registryMutex);
  registry().erase(registration_);
}

// The only other holder is releaseAll, which is soon done.
void IdleMemory::lock() {
  while (!tryLock()) std::this_thread::yield();
}

void IdleMemory::releaseAll() {
  const std::scoped_lock lock(registryMutex);
  for (IdleMemory* memory : registry()) {
    if (!memory->tryLock()) continue;
    memory->release_();
    memory->unlock();
  }
}

}  // namespace mir
