#include "mir/support/scratch.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <random>

#include "mir/support/format.h"

namespace mir {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = ".mir-";
constexpr size_t kDigits = 16;

bool isScratchName(std::string_view name, std::string_view suffix) {
  if (!name.starts_with(kPrefix) || name.size() != kPrefix.size() + kDigits + suffix.size())
    return false;
  const std::string_view digits = name.substr(kPrefix.size(), kDigits);
  return name.ends_with(suffix) &&
         digits.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool isUnlocked(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  return file.isOpen() && flock(file.number(), LOCK_SH | LOCK_NB) == 0;
}

}  // namespace

fs::path scratchPath(const fs::path& folder, std::string_view suffix) {
  // Processes in different containers may share both a folder and a process number.
  std::random_device random;
  return folder / fmt::format("{}{:08x}{:08x}{}", kPrefix, random(), random(), suffix);
}

void lockExclusively(const Descriptor& file) {
  while (flock(file.number(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

std::vector<fs::path> findLeftovers(const fs::path& folder, std::string_view suffix) {
  std::vector<fs::path> leftovers;
  std::error_code unreadable;
  fs::directory_iterator entry(folder, unreadable);
  for (; entry != fs::directory_iterator(); entry.increment(unreadable)) {
    const fs::path& path = entry->path();
    if (isScratchName(path.filename().native(), suffix) && isUnlocked(path))
      leftovers.push_back(path);
  }
  return leftovers;
}

}  // namespace mir
