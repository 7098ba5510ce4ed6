#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>
#include <set>
#include <string>

namespace mir::checking {

using Json = nlohmann::ordered_json;

/// A golden folder is written here first, so that a failure leaves the real one as it was.
class Draft {
 public:
  explicit Draft(const std::filesystem::path& folder);
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  const std::filesystem::path& path() const { return path_; }
  /// A model that lies in the folder stays as it is, and so does its external data.
  void publish(const std::filesystem::path& model);

 private:
  void checkReplaceable(const std::string& name) const;

  std::filesystem::path folder_;
  std::filesystem::path path_;
  std::set<std::string> earlier_;
  bool isNew_ = false;
};

/// Writes a file of a draft, and the folders that lead to it.
void writeDraftFile(const std::filesystem::path& path,
                    const std::function<void(std::ostream&)>& contents);
void writeSettings(const std::filesystem::path& folder, const Json& settings);

}  // namespace mir::checking
