#include "mir/support/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "mir/support/format.h"
#include "support/mapping.h"

namespace mir {

Digest digestOf(const MappedFile& region) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  forEachChunk(region, [&](std::string_view chunk) {
    XXH3_128bits_update(&state, chunk.data(), chunk.size());
  });
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.low64, hash.high64};
}

std::string toHex(const Digest& digest) {
  return fmt::format("{:016x}{:016x}", digest[1], digest[0]);
}

std::shared_ptr<const void> ownerWithDigest(const MappedFile& region, const Digest& digest) {
  Mapping mapping = *Mapping::of(region);
  mapping.digest = digest;
  mapping.region = region.bytes;
  return mapping.toOwner();
}

std::optional<Digest> knownDigest(const MappedFile& region) {
  const Mapping* mapping = Mapping::of(region);
  const bool isWhole = mapping != nullptr && mapping->region.data() == region.bytes.data() &&
                       mapping->region.size() == region.bytes.size();
  return isWhole ? mapping->digest : std::nullopt;
}

}  // namespace mir
