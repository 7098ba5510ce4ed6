#include "mir/support/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <map>
#include <mutex>

#include "mir/support/format.h"

namespace mir {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::pair<const char*, size_t>, Digest> digests;
};

// Never destroyed, because a static Session may outlive any other static.
Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

}  // namespace

Digest digestOf(std::string_view bytes) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  forEachChunk(bytes, [&](std::string_view chunk) {
    XXH3_128bits_update(&state, chunk.data(), chunk.size());
  });
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.low64, hash.high64};
}

std::string toHex(const Digest& digest) {
  return fmt::format("{:016x}{:016x}", digest[1], digest[0]);
}

std::shared_ptr<const void> rememberDigest(const MappedFile& region, const Digest& digest) {
  const std::pair key(region.bytes.data(), region.bytes.size());
  std::shared_ptr<const void> owner(key.first, [key, mapping = region.owner](const void*) {
    const std::scoped_lock lock(registry().mutex);
    registry().digests.erase(key);
  });
  const std::scoped_lock lock(registry().mutex);
  registry().digests[key] = digest;
  return owner;
}

std::optional<Digest> knownDigest(std::string_view bytes) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().digests.find({bytes.data(), bytes.size()});
  return found == registry().digests.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace mir
