// A folder that holds only what is to be replaced is exchanged for the new one, in one system call.
// Otherwise the files move one by one, and the staging folder always shows how far that has come:
//
//   new/     The new files. While it exists, the way to a whole folder is back.
//   old/     The earlier files that have moved out.
//   ready/   What new/ is called once all of those have. The way is then forward.
//
// So the next process can settle the work of one that was killed.

#include "golden/staging.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "mir/support/scratch.h"

namespace mir::checking {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInside = ".draft";
constexpr std::string_view kBeside = ".exchange";
constexpr const char* kNew = "new";
constexpr const char* kOld = "old";
constexpr const char* kReady = "ready";

Descriptor lockFolder(const fs::path& folder) {
  Descriptor lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!lock.isOpen())
    throw fs::filesystem_error("open", folder, std::error_code(errno, std::generic_category()));
  lockExclusively(lock);
  return lock;
}

bool isAt(const Descriptor& file, const fs::path& path) {
  struct stat opened = {};
  struct stat named = {};
  if (fstat(file.number(), &opened) != 0 || stat(path.c_str(), &named) != 0) return false;
  return opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

bool haveOneOwner(const fs::path& a, const fs::path& b) {
  struct stat first = {};
  struct stat second = {};
  if (stat(a.c_str(), &first) != 0 || stat(b.c_str(), &second) != 0) return false;
  return first.st_uid == second.st_uid && first.st_gid == second.st_gid;
}

bool holdsWorkingFolder(const fs::path& folder) {
  std::error_code deleted;
  const fs::path working = fs::current_path(deleted);
  const auto ends = std::mismatch(folder.begin(), folder.end(), working.begin(), working.end());
  return ends.first == folder.end();
}

bool isTaken(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

// It never replaces anything.
void moveFile(const fs::path& file, const fs::path& from, const fs::path& to) {
  if (isTaken(to / file)) return;
  fs::create_directories((to / file).parent_path());
  fs::rename(from / file, to / file);
}

void moveAll(const fs::path& from, const fs::path& to) {
  for (const fs::path& file : filesUnder(from)) moveFile(file, from, to);
}

void removeEmptiedFolders(const fs::path& folder, const Files& files) {
  const Files folders = foldersOf(files);
  for (auto inner = folders.rbegin(); inner != folders.rend(); ++inner)
    rmdir((folder / *inner).c_str());
}

// Makes the folder whole again, with the new files or with the earlier ones.
void settle(const fs::path& root, const fs::path& folder) {
  if (!isTaken(root / kOld)) return;
  if (isTaken(root / kReady)) {
    moveAll(root / kReady, folder);
    removeEmptiedFolders(folder, filesUnder(root / kOld));
  } else {
    moveAll(root / kOld, folder);
    removeEmptiedFolders(folder, filesUnder(root / kNew));
  }
  std::error_code leftForNextTime;
  fs::remove_all(root / kOld, leftForNextTime);
}

void removeIfSettled(const fs::path& root) {
  std::error_code error;
  if (!fs::exists(root / kOld, error) && !error) fs::remove_all(root, error);
}

void moveIn(const fs::path& root, const fs::path& folder) {
  const Files fresh = filesUnder(root / kNew);
  fs::rename(root / kNew, root / kReady);
  try {
    moveAll(root / kReady, folder);
  } catch (const fs::filesystem_error&) {
    for (const fs::path& file : fresh) moveFile(file, folder, root / kReady);
    fs::rename(root / kReady, root / kNew);
    throw;
  }
}

}  // namespace

FolderLock::FolderLock(fs::path folder) : folder_(std::move(folder)) {
  // The process that had the lock may have exchanged the folder.
  do {
    lock_ = lockFolder(folder_);
  } while (!isAt(lock_, folder_));
  for (const fs::path& root : findLeftovers(folder_, kInside)) {
    settle(root, folder_);
    removeIfSettled(root);
  }
  for (const fs::path& root : findLeftovers(folder_.parent_path(), kBeside)) removeIfSettled(root);
}

Staging::Staging(const FolderLock& lock) : root_(scratchPath(lock.folder(), kInside)) {
  fs::create_directory(root_);
  lock_ = lockFolder(root_);
}

Staging::~Staging() { removeIfSettled(root_); }

fs::path Staging::path() const { return root_ / kNew; }

void Staging::replace(const FolderLock& lock, const Files& earlier) {
  if (canExchange(lock.folder(), earlier) && exchange(lock.folder())) return;
  moveFiles(lock.folder(), earlier);
}

bool Staging::canExchange(const fs::path& folder, const Files& earlier) const {
  // The user's shell would be left in a folder that is deleted.
  if (holdsWorkingFolder(folder) || !haveOneOwner(folder, path())) return false;
  Files folders = foldersOf(earlier);
  for (const fs::path& inner : folders) {
    if (access((folder / inner).c_str(), R_OK | W_OK | X_OK) != 0) return false;
  }
  const auto isReplaced = [&](const fs::directory_entry& entry) {
    const fs::path name = entry.path().lexically_relative(folder);
    return earlier.contains(name) || folders.contains(name) || *name.begin() == root_.filename();
  };
  return std::all_of(fs::recursive_directory_iterator(folder), {}, isReplaced);
}

// False if the file system can't, the folder is a mount point, or its parent is read-only.
bool Staging::exchange(const fs::path& folder) {
  std::error_code error;
  fs::permissions(path(), fs::status(folder).permissions(), error);
  // A folder can't change places with one that is inside it.
  const fs::path beside = scratchPath(folder.parent_path(), kBeside);
  if (error || std::rename(root_.c_str(), beside.c_str()) != 0) return false;
  const fs::path inside = std::exchange(root_, beside);
  if (renameat2(AT_FDCWD, path().c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) == 0)
    return true;
  fs::rename(beside, inside);
  root_ = inside;
  return false;
}

void Staging::moveFiles(const fs::path& folder, const Files& earlier) const {
  fs::create_directory(root_ / kOld);
  try {
    // In this order the data set leaves early and comes back late, so half a golden never passes.
    for (auto file = earlier.rbegin(); file != earlier.rend(); ++file)
      moveFile(*file, folder, root_ / kOld);
    moveIn(root_, folder);
  } catch (const fs::filesystem_error&) {
    settle(root_, folder);
    throw;
  }
  settle(root_, folder);
}

}  // namespace mir::checking
