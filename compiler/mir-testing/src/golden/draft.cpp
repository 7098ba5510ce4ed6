#include "golden/draft.h"

#include <unistd.h>

#include <algorithm>

#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir::checking {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWritten = "written_by_mir_golden";

// The entries of the folder that an earlier golden wrote, and that may therefore be replaced.
std::set<std::string> earlierEntries(const fs::path& folder) {
  std::set<std::string> names;
  if (!fs::is_regular_file(folder / "data.json")) return names;
  const Json settings =
      Json::parse(mapFile(folder / "data.json").bytes, nullptr, /*allow_exceptions=*/false);
  if (!settings.contains(kWritten)) return names;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    if (std::count(settings[kWritten].begin(), settings[kWritten].end(), name) > 0)
      names.insert(name);
  }
  return names;
}

}  // namespace

void writeDraftFile(const fs::path& path, const std::function<void(std::ostream&)>& contents) {
  fs::create_directories(path.parent_path());
  writeFileAtomically(path, contents, Durability::Unsynced);
}

void writeSettings(const fs::path& folder, const Json& settings) {
  writeDraftFile(folder / "data.json", [&](std::ostream& out) {
    out << settings.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) << '\n';
  });
}

Draft::Draft(const fs::path& folder)
    : folder_(folder),
      path_(folder / fmt::format(".draft-{}", getpid())),
      earlier_(earlierEntries(folder)) {
  for (const char* name : {"data.json", "test_data_set_0"}) checkReplaceable(name);
  isNew_ = fs::create_directories(folder);
}

Draft::~Draft() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
  if (isNew_) fs::remove(folder_, ignored);  // Only if it is still empty.
}

void Draft::publish(const fs::path& model) {
  std::error_code absent;
  const bool holdsModel = fs::equivalent(model.parent_path(), folder_, absent);
  std::set<std::string> moved;
  std::set<std::string> written;
  for (const fs::directory_entry& entry : fs::directory_iterator(path_)) {
    const std::string name = entry.path().filename();
    const bool isData = name == "data.json" || name == "test_data_set_0" || name == "nodes";
    const bool isModel = name == "model.onnx" || name == "model.mir";
    if (isModel ? fs::equivalent(model, folder_ / name, absent) : holdsModel && !isData) {
      if (earlier_.erase(name) > 0) written.insert(name);
      continue;
    }
    checkReplaceable(name);
    moved.insert(name);
    written.insert(name);
  }
  Json settings = Json::parse(mapFile(path_ / "data.json").bytes);
  settings[kWritten] = written;
  writeSettings(path_, settings);
  // Nothing is deleted until the new entries are in place.
  const fs::path replaced = path_ / ".replaced";
  fs::create_directory(replaced);
  for (const std::string& name : earlier_) fs::rename(folder_ / name, replaced / name);
  for (const std::string& name : moved) fs::rename(path_ / name, folder_ / name);
}

void Draft::checkReplaceable(const std::string& name) const {
  if (fs::exists(folder_ / name) && !earlier_.contains(name))
    fail("{} exists and is not from an earlier golden; choose another folder",
         (folder_ / name).string());
}

}  // namespace mir::checking
