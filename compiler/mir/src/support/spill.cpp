#include "mir/support/spill.h"

#include "mir/error.h"
#include "mir/support/files.h"
#include "mir/support/memory.h"

namespace mir {
namespace {

thread_local std::filesystem::path currentFolder;

}  // namespace

SpillFolder::SpillFolder(std::filesystem::path folder) { currentFolder = std::move(folder); }
SpillFolder::~SpillFolder() { currentFolder.clear(); }

Tensor spilled(Tensor weights) {
  constexpr size_t kSmallest = size_t{1} << 20;
  constexpr size_t kKeptInMemory = size_t{128} << 20;
  if (currentFolder.empty() || weights.byteSize() < kSmallest || allocatedBytes() < kKeptInMemory)
    return weights;
  try {
    const MappedFile file = mapCopy(bytesOf(weights), currentFolder);
    return Tensor::borrow(weights.element(), weights.shape(), file.bytes.data(), file.owner);
  } catch (const Error&) {
    return weights;
  }
}

}  // namespace mir
