#pragma once

#include <array>
#include <atomic>
#include <memory>

#include "mir/tensor.h"

namespace mir {

/// Memory for one output of successive runs. What the caller has dropped is used again, because
/// fresh pages can take longer to map and clear than the run takes to fill them.
class OutputPool {
 public:
  /// Its elements are left as they were.
  Tensor take(ElementType element, const Extents& shape);
  /// The size of the blocks that the caller has dropped.
  size_t idleBytes() const;

 private:
  struct Block {
    Block(std::shared_ptr<std::byte> data, size_t bytes) : data(std::move(data)), bytes(bytes) {}

    std::shared_ptr<std::byte> data;
    size_t bytes;
    std::atomic<bool> isLent = false;
  };

  // A caller often holds one result until it has the next.
  std::array<std::shared_ptr<Block>, 2> blocks_;
};

}  // namespace mir
