#pragma once

#include <filesystem>

#include "golden/own_files.h"
#include "mir/support/descriptor.h"

namespace mir::checking {

/// Keeps other processes from staging or replacing files in a folder, for as long as it lives.
/// Making one first settles what killed processes left there.
class FolderLock {
 public:
  explicit FolderLock(std::filesystem::path folder);
  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
  Descriptor lock_;
};

/// A hidden place in a folder, whose files then replace some of the folder's: all of them or none.
/// It throws std::filesystem::filesystem_error.
class Staging {
 public:
  explicit Staging(const FolderLock& lock);
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  /// Where the new files are to be written.
  std::filesystem::path path() const;
  /// Puts the new files in the folder, and deletes `earlier`.
  void replace(const FolderLock& lock, const Files& earlier);

 private:
  bool canExchange(const std::filesystem::path& folder, const Files& earlier) const;
  bool exchange(const std::filesystem::path& folder);
  void moveFiles(const std::filesystem::path& folder, const Files& earlier) const;

  std::filesystem::path root_;
  Descriptor lock_;
};

}  // namespace mir::checking
