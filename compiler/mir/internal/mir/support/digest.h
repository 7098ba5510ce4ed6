#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "mir/support/files.h"

namespace mir {

/// XXH3's 128 bits, low half first. It guards against accidents, not against forgery.
using Digest = std::array<uint64_t, 2>;

/// Leaves no page of a mapped file resident, so that checking weights costs no memory.
Digest digestOf(const MappedFile& region);
inline Digest digestOf(std::string_view bytes) { return digestOf(MappedFile{bytes, nullptr}); }
std::string toHex(const Digest& digest);

/// An owner for part of a mapped file, through which `knownDigest` answers for exactly those bytes.
std::shared_ptr<const void> ownerWithDigest(const MappedFile& region, const Digest& digest);
/// Doesn't read the bytes.
std::optional<Digest> knownDigest(const MappedFile& region);

}  // namespace mir
