#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "mir/support/descriptor.h"

/// Hidden files and folders that hold unfinished work. Each is locked by the process that uses it.
/// The lock ends with the process however that ends, so one that is not locked is a leftover.
namespace mir {

/// `folder`/.mir-XXXXXXXXXXXXXXXX`suffix`, with random digits.
std::filesystem::path scratchPath(const std::filesystem::path& folder, std::string_view suffix);

/// Waits for the lock, which lasts as long as the descriptor. A file system may have no locks.
void lockExclusively(const Descriptor& file);

/// Those of a folder's scratch paths with this suffix that no running process uses.
std::vector<std::filesystem::path> findLeftovers(const std::filesystem::path& folder,
                                                 std::string_view suffix);

}  // namespace mir
