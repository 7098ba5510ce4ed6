#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "mir/plan.h"

namespace mir {

/// The `bytes` that `pack` makes, in zeroed memory, from the constant behind `view`. They are
/// aligned to 64. `layout` must name everything but the constant's elements that they depend on.
///
/// They belong to the plan's program, which makes them once however many steps ask. If the constant
/// is in a .mir file, they are also kept on disk for the next process.
std::shared_ptr<const std::byte> packedWeights(const Plan& plan, const View& view,
                                               const std::string& layout, size_t bytes,
                                               const std::function<void(std::byte*)>& pack);

}  // namespace mir
