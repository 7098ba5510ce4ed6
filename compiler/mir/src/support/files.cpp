#include "mir/support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <ostream>

#include "ir/tensor_storage.h"
#include "mir/support/format.h"
#include "mir/support/pending_file.h"
#include "mir/support/read_guard.h"
#include "support/mapping.h"
#include "support/system_files.h"

namespace mir {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

MappedFile mapFile(const fs::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (!file.isOpen() || fstat(file.number(), &status) != 0) failWithErrno();
  if (S_ISDIR(status.st_mode)) fail("this is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail("this is a pipe or a device; save it to a file first");
  ReadGuard::protect(path);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0);
  if (address == MAP_FAILED) failWithErrno();
  const std::string_view bytes(static_cast<const char*>(address), size);
  const std::shared_ptr<void> memory(address, [size](void* mapped) { munmap(mapped, size); });
  return {bytes, Mapping{bytes, memory}.toOwner(), revisionOf(status)};
}

MappedFile mapCopy(std::string_view bytes, const fs::path& folder) {
  const Descriptor file = createUnnamed(folder);
  writeInPlace(pathOf(file), [&](std::ostream& out) { out << bytes; });
  return mapFile(pathOf(file));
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
  PendingFile(path, write, durability).commit();
}

}  // namespace mir
