#include "mir/support/pending_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdio>

#include "mir/support/format.h"
#include "mir/support/read_guard.h"
#include "mir/support/scratch.h"
#include "support/system_files.h"

namespace mir {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".tmp";

// A link stays a link, even one to a file that doesn't exist yet.
fs::path followLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code notALink;
    const fs::path target = fs::read_symlink(path, notALink);
    if (notALink) return path;
    path = path.parent_path() / target;
  }
  fail("its symbolic links form a loop");
}

bool addName(const Descriptor& file, const fs::path& name) {
  return linkat(AT_FDCWD, pathOf(file).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

bool hasName(const Descriptor& file) {
  struct stat status = {};
  return fstat(file.number(), &status) != 0 || status.st_nlink > 0;
}

}  // namespace

PendingFile::PendingFile(fs::path path, const std::function<void(std::ostream&)>& write,
                         Durability durability)
    : path_(std::move(path)) {
  ReadGuard::checkOutput(path_);
  try {
    withErrorContext([&] { return "can't write " + path_.string(); },
                     [&] { prepare(write, durability); });
  } catch (...) {
    discard();
    throw;
  }
}

PendingFile::~PendingFile() { discard(); }

void PendingFile::commit() {
  if (!file_.isOpen()) return;
  withErrorContext([&] { return "can't write " + path_.string(); }, [&] { takeName(); });
  file_ = Descriptor();
}

void PendingFile::removeLeftovers(const fs::path& folder) {
  // One look serves all the files that are written to a folder in a row.
  thread_local fs::path lastFolder;
  if (folder == lastFolder) return;
  lastFolder = folder;
  for (const fs::path& leftover : findLeftovers(folder, kSuffix)) {
    if (!ReadGuard::protects(leftover)) unlink(leftover.c_str());
  }
}

void PendingFile::prepare(const std::function<void(std::ostream&)>& write, Durability durability) {
  std::error_code absent;
  const fs::file_status old = fs::status(path_, absent);
  if (fs::is_directory(old)) fail("it is a folder");
  // Renaming would replace a device such as /dev/null itself.
  if (fs::is_other(old)) return writeInPlace(path_, write);

  target_ = followLinks(fs::absolute(path_));
  removeLeftovers(target_.parent_path());
  file_ = createUnnamed(target_.parent_path());
  if (file_.isOpen()) {
    lockExclusively(file_);
    writeInPlace(pathOf(file_), write);
  } else {
    createNamed();
    writeInPlace(scratch_, write);
  }
  if (fs::exists(old))
    fchmod(file_.number(), static_cast<mode_t>(old.permissions() & fs::perms::all));
  if (durability == Durability::Synced && fdatasync(file_.number()) != 0) failWithErrno();
}

// Until the file is locked, another process may take it for a leftover.
void PendingFile::createNamed() {
  do {
    const fs::path name = scratchPath(target_.parent_path(), kSuffix);
    const int number = open(name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, DEFFILEMODE);
    if (number < 0) failWithErrno();
    file_ = Descriptor(number);
    scratch_ = name;
    lockExclusively(file_);
  } while (!hasName(file_));
}

void PendingFile::takeName() {
  if (scratch_.empty()) {
    if (addName(file_, target_)) return;
    if (errno != EEXIST) failWithErrno();
    // Only a rename can replace a file, and that needs a name to start from.
    const fs::path name = scratchPath(target_.parent_path(), kSuffix);
    if (!addName(file_, name)) failWithErrno();
    scratch_ = name;
  }
  if (std::rename(scratch_.c_str(), target_.c_str()) != 0) failWithErrno();
  scratch_.clear();
}

void PendingFile::discard() {
  if (!scratch_.empty()) unlink(scratch_.c_str());
}

}  // namespace mir
