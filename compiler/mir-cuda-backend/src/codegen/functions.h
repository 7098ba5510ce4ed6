#pragma once

#include <optional>
#include <string>

#include "mir/formula.h"

namespace mir::cuda {

/// The text of a device function `name` that computes `function` on Values of `type`, or nothing
/// if the table lacks it.
std::optional<std::string> defineFunction(std::string_view name, Function function,
                                          ElementType type);

}  // namespace mir::cuda
