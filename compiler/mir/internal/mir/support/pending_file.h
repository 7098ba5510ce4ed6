#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>

#include "mir/support/descriptor.h"
#include "mir/support/files.h"

namespace mir {

/// A file that is written in full, and takes its name only on `commit`. Until then it has no name
/// at all if the file system allows that, so a process that is killed leaves nothing behind.
/// A device or a pipe is written at once. Errors name the file.
class PendingFile {
 public:
  PendingFile(std::filesystem::path path, const std::function<void(std::ostream&)>& write,
              Durability durability = Durability::Synced);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void commit();

  /// Removes the pending files that killed processes left in a folder.
  static void removeLeftovers(const std::filesystem::path& folder);

 private:
  void prepare(const std::function<void(std::ostream&)>& write, Durability durability);
  void createNamed();
  void takeName();
  void discard();

  std::filesystem::path path_;
  std::filesystem::path target_;   // Where the links of `path_` lead.
  std::filesystem::path scratch_;  // Empty while the file has no name of its own.
  Descriptor file_;
};

}  // namespace mir
