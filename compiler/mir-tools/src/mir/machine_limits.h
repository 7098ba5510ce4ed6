#pragma once

#include <memory>

#include "mir/backend.h"

/// The best that a backend does on this machine, found by running it.
namespace mir::tools {

double measurePeakFlops(const std::shared_ptr<const Backend>& backend);

/// In bytes a second, over this much memory.
double measureBandwidth(double bytes, const std::shared_ptr<const Backend>& backend);

}  // namespace mir::tools
