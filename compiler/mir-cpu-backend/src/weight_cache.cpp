#include "weight_cache.h"

#include "mir/support/digest.h"
#include "mir/support/disk_cache.h"
#include "mir/support/format.h"
#include "mir/support/memory.h"

namespace mir::cpu {
namespace {

// Below this size, packing is quicker than opening a file.
constexpr size_t kLeastCachedBytes = size_t{64} << 10;

std::shared_ptr<const std::byte> findPacked(const std::string& key, size_t bytes) {
  const std::optional<MappedFile> file = findInCache(key);
  if (!file || file->bytes.size() != bytes) return nullptr;
  return {file->owner, reinterpret_cast<const std::byte*>(file->bytes.data())};
}

}  // namespace

std::shared_ptr<const std::byte> packedWeights(const Tensor& source, const std::string& layout,
                                               size_t bytes,
                                               const std::function<void(std::byte*)>& pack) {
  const std::string_view elements = bytesOf(source);
  const std::optional<Digest> digest =
      bytes >= kLeastCachedBytes ? knownDigest(elements) : std::nullopt;
  std::string key;
  if (digest) {
    key =
        fmt::format("packed {} {} {} {}", toHex(*digest), source.type().toString(), bytes, layout);
    if (auto cached = findPacked(key, bytes)) return cached;
  }

  std::shared_ptr<std::byte> packed = allocateBytes(bytes);
  pack(packed.get());
  // A file that was overwritten since it was opened must not poison the entry for its old contents.
  if (digest && digestOf(elements) == *digest)
    storeInCache(key, {reinterpret_cast<const char*>(packed.get()), bytes});
  releasePages(elements);
  return packed;
}

}  // namespace mir::cpu
