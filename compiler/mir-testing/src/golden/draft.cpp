#include "golden/draft.h"

#include <unistd.h>

#include "mir/support/digest.h"
#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/support/read_guard.h"

namespace mir::checking {
namespace {

namespace fs = std::filesystem;

bool haveSameBytes(const fs::path& a, const fs::path& b) {
  const ReadGuard::Pause onlyLooking;
  return digestOf(mapFile(a)) == digestOf(mapFile(b));
}

}  // namespace

void writeDraftFile(const fs::path& path, const std::function<void(std::ostream&)>& contents) {
  if (fs::exists(path)) {
    fail("the model's external data is called {}, as a file of the golden is; rename it",
         quote(path.filename().string()));
  }
  fs::create_directories(path.parent_path());
  writeFileAtomically(path, contents, Durability::Unsynced);
}

void writeSettings(const fs::path& folder, const Json& settings) {
  writeDraftFile(folder / "data.json", [&](std::ostream& out) {
    out << settings.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace) << '\n';
  });
}

Draft::Draft(const fs::path& folder)
    : name_(folder), isNew_(fs::create_directories(folder)), folder_(fs::canonical(folder)) {
  const FolderLock lock(folder_);
  // Somebody else's test data is refused before the work is done.
  if (ownFilesOf(folder_).empty()) {
    for (const char* name : {"data.json", "test_data_set_0"}) checkReplaceable(name, {});
  }
  staging_ = std::make_unique<Staging>(lock);
}

Draft::~Draft() {
  staging_.reset();
  if (isNew_) rmdir(folder_.c_str());  // Only if it is still empty.
}

void Draft::publish() {
  const FolderLock lock(folder_);
  Files earlier = ownFilesOf(folder_);
  Files written;
  for (const fs::path& file : filesUnder(path())) {
    // A model or an input that is read from its place in the golden stays there, whoever's it is.
    if (ReadGuard::protects(folder_ / file) && haveSameBytes(folder_ / file, path() / file)) {
      fs::remove(path() / file);
      if (earlier.erase(file) > 0) written.insert(file);
    } else {
      checkReplaceable(file, earlier);
      written.insert(file);
    }
  }
  checkRemovable(earlier);
  writeList(written);
  staging_->replace(lock, earlier);
}

void Draft::checkReplaceable(const fs::path& file, const Files& earlier) const {
  for (const fs::path& above : foldersOf({file})) {
    const fs::file_status status = fs::symlink_status(folder_ / above);
    if (fs::exists(status) && !fs::is_directory(status) && !earlier.contains(above))
      refuseOver(above);
  }
  if (fs::exists(fs::symlink_status(folder_ / file)) && !earlier.contains(file)) refuseOver(file);
}

void Draft::checkRemovable(const Files& earlier) const {
  for (const fs::path& file : earlier) {
    if (ReadGuard::protects(folder_ / file)) {
      fail(
          "the new golden would overwrite or delete {}, which is being read; choose another folder",
          (name_ / file).string());
    }
    // What stayed of a node's case would be half a case, which `mir test` refuses.
    const bool isDroppedCase =
        *file.begin() == "nodes" && file.filename() == "model.onnx" && !fs::exists(path() / file);
    if (!isDroppedCase) continue;
    const fs::path nodeCase = file.parent_path();
    for (const fs::path& inner : filesUnder(folder_ / nodeCase)) {
      if (!earlier.contains(nodeCase / inner)) refuseOver(nodeCase / inner);
    }
  }
}

void Draft::refuseOver(const fs::path& entry) const {
  fail("{} exists and is not from an earlier golden; choose another folder",
       (name_ / entry).string());
}

void Draft::writeList(const Files& written) const {
  const ReadGuard::Pause onlyLooking;
  Json settings = Json::parse(mapFile(path() / "data.json").bytes);
  for (const fs::path& file : written) settings[kWrittenKey].push_back(file.string());
  fs::remove(path() / "data.json");
  writeSettings(path(), settings);
}

}  // namespace mir::checking
