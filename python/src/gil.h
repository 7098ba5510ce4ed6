#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <optional>
#include <type_traits>

/// Long calls let go of Python's lock. They are stopped by a signal whose handler raises, by the
/// `terminate` of their run options, and by the interpreter's exit.
namespace mir::python {

/// Call it once, when the module is imported.
void watchForExit();

/// `runOptions` may be None, or null.
void callWithoutGil(const std::function<void()>& work, nanobind::handle runOptions);

/// The same, for work that may have a result.
auto withoutGil(const auto& work, nanobind::handle runOptions = {}) {
  using Result = decltype(work());
  if constexpr (std::is_void_v<Result>) {
    callWithoutGil(std::cref(work), runOptions);
  } else {
    std::optional<Result> result;
    callWithoutGil([&] { result.emplace(work()); }, runOptions);
    return Result(std::move(*result));  // NOLINT(bugprone-unchecked-optional-access)
  }
}

}  // namespace mir::python
