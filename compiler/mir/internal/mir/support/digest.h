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
Digest digestOf(std::string_view bytes);
std::string toHex(const Digest& digest);

/// Lets `knownDigest` answer for exactly these bytes, for as long as the returned owner lives.
std::shared_ptr<const void> rememberDigest(const MappedFile& region, const Digest& digest);
/// Doesn't read the bytes.
std::optional<Digest> knownDigest(std::string_view bytes);

}  // namespace mir
