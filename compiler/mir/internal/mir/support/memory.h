#pragma once

#include <cstddef>
#include <memory>

namespace mir {

inline constexpr size_t kAlignment = 256;

inline size_t alignedSize(size_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Throws Error if `bytes` exceeds this machine's memory, which the kernel would promise anyway.
void checkAllocation(size_t bytes);

/// Zeroed memory aligned to kAlignment. Large blocks ask for huge pages.
std::shared_ptr<std::byte> allocateBytes(size_t bytes);

}  // namespace mir
