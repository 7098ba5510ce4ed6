#include "mir/support/read_guard.h"

#include <sys/stat.h>

#include <optional>

#include "mir/support/format.h"

namespace mir {
namespace {

namespace fs = std::filesystem;

thread_local ReadGuard* outermost = nullptr;

// A file that has no name can't be written over, and its inode soon goes to another.
std::optional<std::pair<uint64_t, uint64_t>> identityOf(const fs::path& file) {
  struct stat status = {};
  if (stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_nlink == 0)
    return std::nullopt;
  return std::pair<uint64_t, uint64_t>(status.st_dev, status.st_ino);
}

}  // namespace

ReadGuard::ReadGuard() {
  if (outermost == nullptr) outermost = this;
}

ReadGuard::~ReadGuard() {
  if (outermost == this) outermost = nullptr;
}

void ReadGuard::protect(const fs::path& file) {
  if (outermost == nullptr) return;
  if (const auto identity = identityOf(file)) outermost->files_.insert(*identity);
}

bool ReadGuard::protects(const fs::path& file) {
  if (outermost == nullptr) return false;
  const auto identity = identityOf(file);
  return identity && outermost->files_.contains(*identity);
}

void ReadGuard::checkOutput(const fs::path& file) {
  if (protects(file))
    fail("writing {} would overwrite a file that is being read; write elsewhere", file.string());
}

ReadGuard::Pause::Pause() : paused_(std::exchange(outermost, nullptr)) {}
ReadGuard::Pause::~Pause() { outermost = paused_; }

}  // namespace mir
