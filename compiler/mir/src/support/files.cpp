#include "mir/support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <fstream>
#include <system_error>

#include "mir/support/format.h"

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
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int number() const { return number_; }

 private:
  int number_;
};

void writeFile(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  std::ofstream out(path, std::ios::binary);
  if (out) write(out);
  if (out) out.close();
  if (!out) throw Error(lastError());
}

void replaceFile(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  static std::atomic<int> serial = 0;
  const fs::path temporary = path.parent_path() / fmt::format(".mir-{}-{}.tmp", getpid(), serial++);
  try {
    writeFile(temporary, write);
    if (fdatasync(Descriptor(temporary).number()) != 0) throw Error(lastError());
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
  return {{static_cast<const char*>(address), size},
          std::shared_ptr<void>(address, [size](void* mapped) { munmap(mapped, size); })};
}

void writeFileAtomically(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  withErrorContext([&] { return "can't write " + path.string(); },
                   [&] {
                     std::error_code absent;
                     // Renaming would replace a link or a device such as /dev/null itself.
                     const fs::file_status status = fs::status(path, absent);
                     if (fs::is_other(status)) return writeFile(path, write);
                     replaceFile(fs::exists(status) ? fs::canonical(path) : path, write);
                   });
}

}  // namespace mir
