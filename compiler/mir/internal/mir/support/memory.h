#pragma once

#include <cstddef>
#include <memory>

namespace mir {

inline constexpr size_t kAlignment = 256;

inline size_t alignedSize(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Zeroed memory aligned to kAlignment. Large blocks ask for huge pages. Throws Error if the blocks
/// alive would pass the limit in docs/limits.md: the kernel would promise them anyway, and kill the
/// process when it used them.
std::shared_ptr<std::byte> allocateBytes(size_t bytes);

/// The size of the blocks alive.
size_t allocatedBytes();

}  // namespace mir
