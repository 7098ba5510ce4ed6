#include "golden/own_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <regex>

#include "mir/error.h"
#include "mir/onnx/external_files.h"
#include "mir/support/files.h"
#include "mir/support/read_guard.h"

namespace mir::checking {
namespace {

namespace fs = std::filesystem;

Files listedIn(const fs::path& settingsFile) {
  if (!fs::is_regular_file(fs::symlink_status(settingsFile))) return {};
  const auto settings =
      nlohmann::json::parse(mapFile(settingsFile).bytes, nullptr, /*allow_exceptions=*/false);
  if (!settings.contains(kWrittenKey)) return {};
  Files listed;
  for (const nlohmann::json& entry : settings[kWrittenKey]) {
    if (entry.is_string()) listed.insert(entry.get<std::string>());
  }
  return listed;
}

// `mir golden` writes no link, and nothing outside its folder.
bool liesDirectlyIn(const fs::path& folder, const fs::path& entry) {
  std::error_code absent;
  return entry.is_relative() && fs::canonical(folder / entry, absent) == folder / entry;
}

bool hasGoldenName(const fs::path& file) {
  static const std::regex name(
      R"((nodes/\d{4,}_\w*/)?(data\.json|model\.onnx|test_data_set_0/(in|out)put_(0|[1-9]\d*)\.pb))");
  return std::regex_match(file.string(), name);
}

std::vector<fs::path> externalDataIn(const fs::path& folder) try {
  return onnx::externalFilesOf(folder / "model.onnx");
} catch (const Error&) {
  return {};
}

// Release 0.1.0 listed a whole folder, so the names must tell which of its files it wrote.
Files ownFilesUnder(const fs::path& folder, const fs::path& listed) {
  const std::vector<fs::path> external = externalDataIn(folder);
  Files own;
  for (const fs::path& inner : filesUnder(folder / listed)) {
    const fs::path file = listed / inner;
    if (hasGoldenName(file) || std::count(external.begin(), external.end(), file) > 0)
      own.insert(file);
  }
  return own;
}

}  // namespace

Files filesUnder(const fs::path& folder) {
  Files files;
  if (!fs::is_directory(fs::symlink_status(folder))) return files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!fs::is_directory(entry.symlink_status()))
      files.insert(entry.path().lexically_relative(folder));
  }
  return files;
}

Files foldersOf(const Files& files) {
  Files folders;
  for (const fs::path& file : files) {
    for (fs::path above = file.parent_path(); !above.empty(); above = above.parent_path())
      folders.insert(above);
  }
  return folders;
}

Files ownFilesOf(const fs::path& folder) {
  const ReadGuard::Pause onlyLooking;
  Files own;
  for (const fs::path& entry : listedIn(folder / "data.json")) {
    if (entry.empty() || !liesDirectlyIn(folder, entry)) continue;
    if (fs::is_directory(folder / entry)) {
      own.merge(ownFilesUnder(folder, entry));
    } else {
      own.insert(entry);
    }
  }
  std::erase_if(own, [&](const fs::path& file) {
    return !fs::is_regular_file(fs::symlink_status(folder / file));
  });
  return own;
}

}  // namespace mir::checking
