#pragma once

#include <optional>
#include <string_view>

#include "mir/support/files.h"

/// Results that are worth keeping between processes, one file each in the folder that
/// docs/files.md describes. Nothing here throws Error: whatever goes wrong is a miss.
namespace mir {

/// The bytes that this release stored under `key`, aligned to a page.
std::optional<MappedFile> findInCache(std::string_view key);
void storeInCache(std::string_view key, std::string_view bytes);

}  // namespace mir
