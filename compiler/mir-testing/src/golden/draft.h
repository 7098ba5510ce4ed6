#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json.hpp>

#include "golden/own_files.h"
#include "golden/staging.h"

namespace mir::checking {

using Json = nlohmann::ordered_json;

/// A golden folder is written here first, so that a failure leaves the real one as it was.
class Draft {
 public:
  explicit Draft(const std::filesystem::path& folder);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  std::filesystem::path path() const { return staging_->path(); }
  /// Replaces the files of an earlier golden. It throws rather than change any other file, or one
  /// that the thread's ReadGuard protects.
  void publish();

 private:
  void checkReplaceable(const std::filesystem::path& file, const Files& earlier) const;
  void checkRemovable(const Files& earlier) const;
  [[noreturn]] void refuseOver(const std::filesystem::path& entry) const;
  void writeList(const Files& written) const;

  std::filesystem::path name_;  // The folder as the user spells it.
  bool isNew_;
  std::filesystem::path folder_;
  std::unique_ptr<Staging> staging_;
};

/// Writes a file of a draft, and the folders that lead to it.
void writeDraftFile(const std::filesystem::path& path,
                    const std::function<void(std::ostream&)>& contents);
void writeSettings(const std::filesystem::path& folder, const Json& settings);

}  // namespace mir::checking
