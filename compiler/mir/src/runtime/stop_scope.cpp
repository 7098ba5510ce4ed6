#include "mir/runtime/stop_scope.h"

namespace mir {
namespace {

thread_local const StopCheck* current = nullptr;

}  // namespace

StopScope::StopScope(const StopCheck& check) : outer_(current) {
  if (check) current = &check;
}

StopScope::~StopScope() { current = outer_; }

const StopCheck* currentStopCheck() { return current; }

}  // namespace mir
