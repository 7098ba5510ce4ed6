#include "runtime/output_pool.h"

#include <algorithm>

#include "mir/support/memory.h"

namespace mir {

Tensor OutputPool::take(ElementType element, const Extents& shape) {
  const size_t bytes = elementCount(shape) * bytesOf(element);
  const auto isFree = [](const std::shared_ptr<Block>& block) { return block && !block->isLent; };
  auto* found = std::find_if(blocks_.begin(), blocks_.end(), [&](const auto& block) {
    return isFree(block) && block->bytes >= bytes && block->bytes / 2 <= bytes;
  });
  if (found == blocks_.end()) {
    found = &blocks_[isFree(blocks_[1]) ? 1 : 0];
    if (!isFree(*found)) std::swap(blocks_[0], blocks_[1]);
    found->reset();
    *found = std::make_shared<Block>(allocateBytes(bytes), bytes);
  }
  Block& block = **found;
  block.isLent = true;
  const std::shared_ptr<const void> loan(
      block.data.get(), [owner = *found](const void* /*data*/) { owner->isLent = false; });
  return Tensor::borrow(element, shape, block.data.get(), loan);
}

size_t OutputPool::idleBytes() const {
  size_t bytes = 0;
  for (const std::shared_ptr<Block>& block : blocks_) {
    if (block && !block->isLent) bytes += block->bytes;
  }
  return bytes;
}

}  // namespace mir
