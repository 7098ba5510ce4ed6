#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <system_error>

#include "mir/binary.h"
#include "mir/loader.h"
#include "mir/support/files.h"
#include "mir/support/format.h"

namespace mir {

// An anonymous file lets every reader map the model, as it would any other.
ModelSource ModelSource::ofBytes(std::string_view bytes, std::string name) {
  const int descriptor = memfd_create("mir-model", MFD_CLOEXEC);
  const std::shared_ptr<FILE> file(fdopen(descriptor, "wb"), [](FILE* open) {
    if (open != nullptr) std::fclose(open);
  });
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0) {
    fail("{}: can't hold it in memory: {}", name, std::generic_category().message(errno));
  }
  ModelSource source(fmt::format("/proc/self/fd/{}", descriptor));
  source.name_ = std::move(name);
  source.memory_ = file;
  return source;
}

ModelSource ModelSource::withDataFolder(std::filesystem::path folder) const {
  ModelSource source = *this;
  source.dataFolder_ = std::move(folder);
  return source;
}

ModelSource::Format ModelSource::format() const {
  const MappedFile file = withErrorContext([&] { return name_; }, [&] { return mapFile(path_); });
  std::string_view bytes = file.bytes;
  if (isBinary(bytes)) return Format::Binary;
  // The text form opens with "mir", perhaps after a byte-order mark, blank lines and comments.
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.remove_prefix(3);
  bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
  return bytes.starts_with("mir ") || bytes.starts_with("#") ? Format::Text : Format::Onnx;
}

}  // namespace mir
