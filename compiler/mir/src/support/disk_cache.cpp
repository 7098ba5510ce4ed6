// An entry is its payload followed by a trailer: a digest of the payload and one of the key.
//
// Checking the payload on every start would cost what the cache saves, and syncing each entry would
// slow the first start. So an entry that was just written or checked is sealed: its modification
// time is set to a number derived from the machine's boot. Any write breaks the seal, and so does a
// crash, which may have lost unsynced pages. An entry without its seal is checked before use.

#include "mir/support/disk_cache.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <mutex>
#include <vector>

#include "mir/support/digest.h"
#include "mir/support/fork.h"
#include "mir/support/format.h"
#include "mir/support/pending_file.h"
#include "mir/support/read_guard.h"

namespace mir {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".mircache";

struct Trailer {
  Digest payload;
  Digest key;
};

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Empty if there is to be no cache.
fs::path cacheFolder() {
  if (const char* chosen = std::getenv("MIR_CACHE_DIR")) return chosen;
  if (const fs::path base = environment("XDG_CACHE_HOME"); base.is_absolute()) return base / "mir";
  const fs::path home = environment("HOME");
  return home.is_absolute() ? home / ".cache/mir" : fs::path();
}

uint64_t sizeLimit() {
  uint32_t mebibytes = 8192;
  const std::string_view text = environment("MIR_CACHE_MIB");
  std::from_chars(text.data(), text.data() + text.size(), mebibytes);
  return uint64_t{mebibytes} << 20;
}

Digest digestOfKey(std::string_view key) {
  return digestOf(fmt::format("{} {}", MIR_VERSION, key));
}

fs::path entryPath(const fs::path& folder, const Digest& key) {
  return folder / toHex(key).append(kExtension);
}

// A time between 1980 and 2014, in even seconds so that every file system can hold it.
std::optional<time_t> seal() {
  const ForkDelay delay;
  static const std::optional<time_t> time = []() -> std::optional<time_t> {
    std::string boot;
    if (!(std::ifstream("/proc/sys/kernel/random/boot_id") >> boot)) return std::nullopt;
    return 320'000'000 + 2 * static_cast<time_t>(digestOf(boot)[0] % (1 << 29));
  }();
  return time;
}

// The access time orders evictions, and is set here because mounts often don't keep it.
void markUsedAndSeal(const fs::path& entry) {
  const std::array<timespec, 2> times = {{{0, UTIME_NOW}, {seal().value_or(0), 0}}};
  utimensat(AT_FDCWD, entry.c_str(), times.data(), 0);
}

// Evicts the least recently used entries until `bytes` more fit, and returns the room that is left.
// Recent ones stay, or a model larger than the cache would evict its own weights on each start.
uint64_t makeRoom(const fs::path& folder, uint64_t bytes) {
  constexpr time_t kRecentSeconds = 600;
  struct Entry {
    time_t used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  uint64_t total = 0;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    struct stat status = {};
    if (path.extension() != kExtension || lstat(path.c_str(), &status) != 0) continue;
    total += entries.emplace_back(Entry{status.st_atime, uint64_t(status.st_size), path}).bytes;
  }
  std::sort(entries.begin(), entries.end(),
            [](const Entry& a, const Entry& b) { return a.used < b.used; });
  // Half of the free space is left to the disk's other users.
  const uint64_t limit = std::min<uint64_t>(sizeLimit(), (total + fs::space(folder).available) / 2);
  for (const Entry& entry : entries) {
    if (total + bytes <= limit || entry.used > time(nullptr) - kRecentSeconds) break;
    fs::remove(entry.path);
    total -= entry.bytes;
  }
  // Other processes fill the cache too, so only part of the room is ours before looking again.
  return std::min(limit - std::min(total, limit), bytes + limit / 16);
}

bool reserve(const fs::path& folder, uint64_t bytes) {
  const ForkDelay delay;
  static std::mutex mutex;
  static uint64_t room = 0;
  // Writing past this limit would raise a signal in the caller's process.
  if (rlimit file = {}; getrlimit(RLIMIT_FSIZE, &file) != 0 || bytes > file.rlim_cur) return false;
  const std::scoped_lock lock(mutex);
  if (bytes > room) room = makeRoom(folder, bytes);
  if (bytes > room) return false;
  room -= bytes;
  return true;
}

}  // namespace

std::optional<MappedFile> findInCache(std::string_view key) try {
  const fs::path folder = cacheFolder();
  if (folder.empty()) return std::nullopt;
  const ReadGuard::Pause damagedEntriesAreReplaced;
  const Digest wanted = digestOfKey(key);
  const fs::path path = entryPath(folder, wanted);
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  MappedFile file = mapFile(path);
  if (file.bytes.size() < sizeof(Trailer)) return std::nullopt;
  file.bytes.remove_suffix(sizeof(Trailer));
  Trailer trailer = {};
  std::memcpy(&trailer, file.bytes.data() + file.bytes.size(), sizeof(Trailer));
  const bool isSealed = status.st_mtim.tv_sec == seal() && status.st_mtim.tv_nsec == 0;
  if (trailer.key != wanted || (!isSealed && digestOf(file) != trailer.payload))
    return std::nullopt;
  markUsedAndSeal(path);
  return file;
} catch (const Error&) {
  return std::nullopt;
}

void storeInCache(std::string_view key, std::string_view bytes) try {
  const fs::path folder = cacheFolder();
  if (folder.empty()) return;
  // Entries hold a model's weights, which other users may have no right to read.
  if (fs::create_directories(folder)) fs::permissions(folder, fs::perms::owner_all);
  PendingFile::removeLeftovers(folder);
  if (!reserve(folder, bytes.size() + sizeof(Trailer))) return;
  const Trailer trailer = {digestOf(bytes), digestOfKey(key)};
  const fs::path path = entryPath(folder, trailer.key);
  const auto write = [&](std::ostream& out) {
    out << bytes;
    out.write(reinterpret_cast<const char*>(&trailer), sizeof(trailer));
  };
  writeFileAtomically(path, write, Durability::Unsynced);
  markUsedAndSeal(path);
} catch (const Error&) {
} catch (const fs::filesystem_error&) {
}

}  // namespace mir
