#include "support/system_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <fstream>
#include <system_error>

#include "mir/support/format.h"

namespace mir {

namespace fs = std::filesystem;

void failWithErrno() { throw Error(std::generic_category().message(errno)); }

Descriptor createUnnamed(const fs::path& folder) {
  Descriptor file(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, DEFFILEMODE));
  const bool isReachable = file.isOpen() && access(pathOf(file).c_str(), W_OK) == 0;
  return isReachable ? std::move(file) : Descriptor();
}

fs::path pathOf(const Descriptor& file) { return fmt::format("/proc/self/fd/{}", file.number()); }

void writeInPlace(const fs::path& path, const std::function<void(std::ostream&)>& write) {
  std::ofstream out(path, std::ios::binary);
  if (out) write(out);
  if (out) out.close();
  if (!out) failWithErrno();
}

}  // namespace mir
