#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>

#include "mir/support/descriptor.h"

/// What reading and replacing files share. Errors give the cause alone.
namespace mir {

[[noreturn]] void failWithErrno();

/// Opens a new file that has no name. It is not open if the file system has no such files.
Descriptor createUnnamed(const std::filesystem::path& folder);

/// A path that leads to the open file, whether or not that has a name.
std::filesystem::path pathOf(const Descriptor& file);

void writeInPlace(const std::filesystem::path& path,
                  const std::function<void(std::ostream&)>& write);

}  // namespace mir
