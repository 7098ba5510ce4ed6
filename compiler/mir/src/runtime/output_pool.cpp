#include "runtime/output_pool.h"

#include <algorithm>

#include "mir/support/memory.h"
#include "runtime/runner/stage_memory.h"

namespace mir {

OutputPool::Block::Block(size_t bytes, Device* device)
    : data(device != nullptr ? allocateOn(*device, bytes) : allocateBytes(bytes)),
      bytes(bytes),
      isOnDevice(device != nullptr) {}

Tensor OutputPool::take(ElementType element, const Extents& shape, Device* device) {
  const size_t bytes = elementCount(shape) * bytesOf(element);
  const auto isFree = [](const std::shared_ptr<Block>& block) { return block && !block->isLent; };
  auto* found = std::find_if(blocks_.begin(), blocks_.end(), [&](const auto& block) {
    return isFree(block) && block->isOnDevice == (device != nullptr) && block->bytes >= bytes &&
           block->bytes / 2 <= bytes;
  });
  if (found == blocks_.end()) {
    found = &blocks_[isFree(blocks_[1]) ? 1 : 0];
    if (!isFree(*found)) std::swap(blocks_[0], blocks_[1]);
    found->reset();
    *found = std::make_shared<Block>(bytes, device);
  }
  Block& block = **found;
  block.isLent = true;
  const std::shared_ptr<const void> loan(
      block.data.get(), [owner = *found](const void* /*data*/) { owner->isLent = false; });
  const auto borrow = block.isOnDevice ? Tensor::borrowFromDevice : Tensor::borrow;
  return borrow(element, shape, block.data.get(), loan);
}

size_t OutputPool::idleBytes() const {
  size_t bytes = 0;
  for (const std::shared_ptr<Block>& block : blocks_) {
    if (block && !block->isLent) bytes += block->bytes;
  }
  return bytes;
}

}  // namespace mir
