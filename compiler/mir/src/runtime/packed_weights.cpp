#include "mir/runtime/packed_weights.h"

#include "mir/plan/memory_plan.h"
#include "mir/support/denormals.h"
#include "mir/support/digest.h"
#include "mir/support/disk_cache.h"
#include "mir/support/fork.h"
#include "mir/support/format.h"
#include "mir/support/memory.h"

namespace mir {
namespace {

// Below this size, packing is quicker than opening a file.
constexpr size_t kLeastCachedBytes = size_t{64} << 10;

std::shared_ptr<const std::byte> findOnDisk(const std::string& key, size_t bytes) {
  const std::optional<MappedFile> file = findInCache(key);
  if (!file || file->bytes.size() != bytes) return nullptr;
  return {file->owner, reinterpret_cast<const std::byte*>(file->bytes.data())};
}

std::shared_ptr<const std::byte> loadOrPack(const Tensor& source, const std::string& layout,
                                            size_t bytes,
                                            const std::function<void(std::byte*)>& pack) {
  const MappedFile elements = storageOf(source);
  const std::optional<Digest> digest =
      bytes >= kLeastCachedBytes ? knownDigest(elements) : std::nullopt;
  std::string key;
  if (digest) {
    key =
        fmt::format("packed {} {} {} {}", toHex(*digest), source.type().toString(), bytes, layout);
    if (auto cached = findOnDisk(key, bytes)) return cached;
  }

  std::shared_ptr<std::byte> packed = allocateBytes(bytes);
  // The cache serves other sessions too, which may want their subnormals.
  const DenormalScope exact(/*flushes=*/false);
  pack(packed.get());
  // A file that was overwritten since it was opened must not poison the entry for its old contents.
  if (digest && digestOf(elements) == *digest)
    storeInCache(key, {reinterpret_cast<const char*>(packed.get()), bytes});
  releasePages(elements);
  return packed;
}

}  // namespace

std::shared_ptr<const std::byte> packedWeights(const Plan& plan, const View& view,
                                               const std::string& layout, size_t bytes,
                                               const std::function<void(std::byte*)>& pack) {
  MemoryPlan::PackedWeights& store = *memoryOf(plan).packedWeights;
  const ForkDelay delay;
  const std::scoped_lock lock(store.mutex);
  const Tensor& source = *plan.constantBehind(view);
  MemoryPlan::PackedWeights::Entry& entry = store.byElementsAndLayout[{source.data(), layout}];
  if (!entry.packed) entry = {source, loadOrPack(source, layout, bytes, pack)};
  return entry.packed;
}

}  // namespace mir
