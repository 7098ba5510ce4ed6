#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string_view>

namespace mir {

/// A file's bytes, mapped read-only for as long as `owner` or a copy of it lives.
struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
};

/// Errors give the cause alone; callers add the name that the user knows.
MappedFile mapFile(const std::filesystem::path& path);

/// Replaces `path` with what `write` writes, or throws and leaves it as it was.
void writeFileAtomically(const std::filesystem::path& path,
                         const std::function<void(std::ostream&)>& write);

}  // namespace mir
