#pragma once

#include "mir/dim.h"

namespace mir {

/// To add them one by one would take quadratic time if their symbols differ.
Dim sumOf(std::span<const Dim> addends);

}  // namespace mir
