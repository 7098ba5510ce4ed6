#include "weight_cache.h"

#include "mir/support/memory.h"

namespace mir::cpu {

std::shared_ptr<const std::byte> packedWeights(const Tensor& /*source*/,
                                               const std::string& /*layout*/, size_t bytes,
                                               const std::function<void(std::byte*)>& pack) {
  std::shared_ptr<std::byte> packed = allocateBytes(bytes);
  pack(packed.get());
  return packed;
}

}  // namespace mir::cpu
