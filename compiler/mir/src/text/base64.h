#pragma once

#include <cstddef>
#include <iosfwd>
#include <span>
#include <string_view>

namespace mir {

/// RFC 4648's encoding, without padding.
void writeBase64(std::span<const std::byte> bytes, std::ostream& out);

/// Throws unless `text` encodes exactly as many bytes as `bytes` holds.
void readBase64(std::string_view text, std::span<std::byte> bytes);

}  // namespace mir
