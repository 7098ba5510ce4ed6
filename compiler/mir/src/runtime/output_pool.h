#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "mir/backend.h"

namespace mir {

/// Memory for one output of successive runs. What the caller has dropped is used again, because
/// fresh pages can take longer to map and clear than the run takes to fill them.
class OutputPool {
 public:
  /// Its elements are left as they were. It lies on `device` unless that is null.
  Tensor take(ElementType element, const Extents& shape, Device* device = nullptr);
  /// The size of the blocks that the caller has dropped.
  size_t idleBytes() const;

 private:
  struct Block {
    Block(size_t bytes, Device* device);

    std::shared_ptr<std::byte> data;
    size_t bytes;
    bool isOnDevice;
    std::atomic<bool> isLent = false;
  };

  // A caller often holds one result until it has the next.
  std::array<std::shared_ptr<Block>, 2> blocks_;
};

}  // namespace mir
