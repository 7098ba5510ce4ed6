#include "mutation.h"

namespace mir::fuzz {

size_t mutateWith(std::string (*mutate)(const std::string&, Random&), uint8_t* data, size_t size,
                  size_t maxSize, unsigned seed) {
  Random random(seed);
  if (random() % 8 != 0) {
    const std::string changed = mutate({reinterpret_cast<char*>(data), size}, random);
    if (changed.size() <= maxSize) return std::copy(changed.begin(), changed.end(), data) - data;
  }
  return LLVMFuzzerMutate(data, size, maxSize);
}

}  // namespace mir::fuzz
