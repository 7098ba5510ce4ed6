#pragma once

#include <exception>
#include <functional>

namespace mir {

/// Says whether a run should stop. The thread that runs asks before each step and each trip of a
/// loop, so it must be quick. It may throw an exception of its own, which then leaves the run.
using StopCheck = std::function<bool()>;

/// What a run throws when its StopCheck says yes. It is not an Error: nothing was wrong with the
/// model or the inputs, and the next run works as if this one had never started.
class Stopped : public std::exception {
 public:
  const char* what() const noexcept override { return "the run was stopped"; }
};

}  // namespace mir
