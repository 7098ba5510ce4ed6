#include "mir/support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <fstream>
#include <random>
#include <system_error>

#include "ir/tensor_storage.h"
#include "mir/support/format.h"
#include "support/mapping.h"

namespace mir {
namespace {

namespace fs = std::filesystem;

std::string lastError() { return std::generic_category().message(errno); }

class Descriptor {
 public:
  explicit Descriptor(const fs::path& path)
      : number_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number_ < 0) throw Error(lastError());
  }
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }

 private:
  int number_;
};

// A second write within one tick of the file system's clock would leave the times as they are.
std::string revisionOf(const struct stat& file) {
  using namespace std::chrono;
  const auto modified = duration<double>(file.st_mtim.tv_sec + 1e-9 * file.st_mtim.tv_nsec);
  const milliseconds tick(file.st_mtim.tv_nsec == 0 ? 2000 : 20);
  if (file.st_nlink == 0 || system_clock::now().time_since_epoch() < modified + tick) return {};
  return fmt::format("{} {} {} {}.{} {}.{}", file.st_dev, file.st_ino, file.st_size,
                     file.st_mtim.tv_sec, file.st_mtim.tv_nsec, file.st_ctim.tv_sec,
                     file.st_ctim.tv_nsec);
}

void writeFile(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  std::ofstream out(path, std::ios::binary);
  if (out) write(out);
  if (out) out.close();
  if (!out) throw Error(lastError());
}

// A file that has no name leaves nothing behind if the process is killed.
class UnnamedFile {
 public:
  explicit UnnamedFile(const fs::path& folder)
      : file_(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE)) {}

  fs::path path() const { return fmt::format("/proc/self/fd/{}", file_.number()); }
  /// False if the file system has no such files.
  bool exists() const { return access(path().c_str(), W_OK) == 0; }

 private:
  Descriptor file_;
};

bool writeUnnamedThenLink(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  const UnnamedFile file(path.parent_path());
  if (!file.exists()) return false;
  writeFile(file.path(), write);
  if (linkat(AT_FDCWD, file.path().c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) != 0)
    throw Error(lastError());
  return true;
}

void replaceFile(const fs::path& path, const std::function<void(std::ostream&)>& write,
                 Durability durability) {
  // Processes in different containers may share both a folder and a process number.
  std::random_device random;
  const fs::path folder = fs::absolute(path).parent_path();
  const fs::path temporary = folder / fmt::format(".mir-{:08x}{:08x}.tmp", random(), random());
  try {
    if (!writeUnnamedThenLink(temporary, write)) writeFile(temporary, write);
    if (struct stat old = {}; stat(path.c_str(), &old) == 0)
      chmod(temporary.c_str(), old.st_mode & ACCESSPERMS);
    if (durability == Durability::Synced && fdatasync(Descriptor(temporary).number()) != 0)
      throw Error(lastError());
    if (rename(temporary.c_str(), path.c_str()) != 0) throw Error(lastError());
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

}  // namespace

MappedFile mapFile(const fs::path& path) {
  const Descriptor file(path);
  struct stat status = {};
  if (fstat(file.number(), &status) != 0) throw Error(lastError());
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail("this is a pipe or a device; save it to a file first");
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) throw Error(lastError());
  const std::string_view bytes(static_cast<const char*>(address), size);
  const std::shared_ptr<void> memory(address, [size](void* mapped) { munmap(mapped, size); });
  return {bytes, Mapping{bytes, memory}.toOwner(), revisionOf(status)};
}

MappedFile mapCopy(std::string_view bytes, const fs::path& folder) {
  const UnnamedFile file(folder);
  writeFile(file.path(), [&](std::ostream& out) { out << bytes; });
  return mapFile(file.path());
}

MappedFile storageOf(const Tensor& tensor) {
  return {bytesOf(tensor), TensorStorage::ownerOf(tensor)};
}

void releasePages(const MappedFile& region) {
  const Mapping* mapping = Mapping::of(region);
  if (mapping == nullptr) return;
  const std::string_view bytes = region.bytes;
  const char* start = mapping->file.data();
  const size_t size = mapping->file.size();
  const size_t offset =
      reinterpret_cast<uintptr_t>(bytes.data()) - reinterpret_cast<uintptr_t>(start);
  if (offset > size || bytes.size() > size - offset) return;
  // A fault maps the pages around it too, up to a huge page's worth.
  constexpr size_t kReach = size_t{2} << 20;
  const size_t first = offset / kReach * kReach;
  const size_t end = std::min(size, (offset + bytes.size() + kReach - 1) / kReach * kReach);
  madvise(const_cast<char*>(start + first), end - first, MADV_DONTNEED);
}

void forEachChunk(const MappedFile& region, const std::function<void(std::string_view)>& visit) {
  constexpr size_t kChunk = size_t{8} << 20;
  for (size_t offset = 0; offset < region.bytes.size(); offset += kChunk) {
    const std::string_view chunk = region.bytes.substr(offset, kChunk);
    visit(chunk);
    releasePages({chunk, region.owner});
  }
}

void writeFileAtomically(const fs::path& path, const std::function<void(std::ostream&)>& write,
                         Durability durability) {
  const auto writeIt = [&] {
    std::error_code absent;
    // Renaming would replace a link or a device such as /dev/null itself.
    const fs::file_status status = fs::status(path, absent);
    if (fs::is_other(status)) return writeFile(path, write);
    replaceFile(fs::exists(status) ? fs::canonical(path) : path, write, durability);
  };
  withErrorContext([&] { return "can't write " + path.string(); }, writeIt);
}

}  // namespace mir
