#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>

#include "mir/tensor.h"

namespace mir {

/// A file's bytes, mapped read-only for as long as `owner` or a copy of it lives.
struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> owner;
  /// Changes whenever the file does. Empty if that can't be promised, as just after a write.
  std::string revision = {};
};

/// Errors give the cause alone; callers add the name that the user knows.
MappedFile mapFile(const std::filesystem::path& path);

/// Writes `bytes` to a file in `folder` that has no name, and so lasts as long as its mapping.
MappedFile mapCopy(std::string_view bytes, const std::filesystem::path& folder);

/// A tensor's elements, as a file holds them.
inline std::string_view bytesOf(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.byteSize()};
}

/// The same with their owner, which knows whether they lie in a mapped file.
MappedFile storageOf(const Tensor& tensor);

/// If the bytes lie in a mapped file, stops their pages from counting as this process's memory
/// until they are read again.
void releasePages(const MappedFile& region);

/// Visits the bytes a few megabytes at a time, releasing the pages behind it.
void forEachChunk(const MappedFile& region, const std::function<void(std::string_view)>& visit);

/// Whether a file's contents must be on the disk before it takes its name.
enum class Durability : uint8_t { Synced, Unsynced };

/// Replaces `path` with what `write` writes, or throws and leaves it as it was.
void writeFileAtomically(const std::filesystem::path& path,
                         const std::function<void(std::ostream&)>& write,
                         Durability durability = Durability::Synced);

}  // namespace mir
