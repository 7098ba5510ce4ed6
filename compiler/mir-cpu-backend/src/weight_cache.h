#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "mir/tensor.h"

namespace mir::cpu {

/// The `bytes` that `pack` makes from `source`, aligned to 64. `layout` must name everything but
/// the source's elements that they depend on. `pack` is given zeroed memory.
std::shared_ptr<const std::byte> packedWeights(const Tensor& source, const std::string& layout,
                                               size_t bytes,
                                               const std::function<void(std::byte*)>& pack);

}  // namespace mir::cpu
