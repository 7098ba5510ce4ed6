#pragma once

#include "mir/stopping.h"

namespace mir {

/// While it lives, whatever the calling thread computes can be stopped by `check`, which must
/// outlive it. An empty `check` leaves an outer scope's in force.
class StopScope {
 public:
  explicit StopScope(const StopCheck& check);
  StopScope(const StopScope&) = delete;
  StopScope& operator=(const StopScope&) = delete;
  ~StopScope();

 private:
  const StopCheck* outer_;
};

/// The calling thread's check, or null if it can't be stopped. A loop over many short steps reads
/// it once.
const StopCheck* currentStopCheck();

/// Throws Stopped if there is a check and it says so.
inline void throwIfStopped(const StopCheck* check = currentStopCheck()) {
  if (check != nullptr && (*check)()) throw Stopped();
}

}  // namespace mir
