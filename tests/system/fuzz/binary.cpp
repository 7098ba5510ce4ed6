#include "mir/binary.h"

#include <cstring>

#include "exercise.h"
#include "mir/support/digest.h"

namespace mir::fuzz {
namespace {

// Makes the size and the checksums right, as a forger would, so that a change gets past them. The
// offsets are those of docs/files.md.
std::string sealed(std::string file) {
  constexpr size_t kTable = 56;
  constexpr size_t kRow = 32;
  if (file.size() < kTable) return file;
  const auto numberAt = [&](size_t offset) {
    uint64_t number = 0;
    std::memcpy(&number, &file[offset], sizeof number);
    return std::min<uint64_t>(number, file.size());
  };
  const auto put = [&](size_t offset, const auto& value) {
    std::memcpy(&file[offset], &value, sizeof value);
  };
  put(32, uint64_t{file.size()});
  const size_t tableEnd = std::min(kTable + numberAt(40) * kRow, file.size());
  for (size_t row = kTable; row + kRow <= tableEnd; row += kRow)
    put(row + 16, digestOf(std::string_view(file).substr(numberAt(row), numberAt(row + 8))));
  put(16, digestOf(std::string_view(file).substr(32, tableEnd + numberAt(48) - 32)));
  return file;
}

}  // namespace

void feed(std::string_view bytes) {
  attempt([&] { readBinary(fileHolding(bytes)); });
  exercise(readBinary(fileHolding(sealed(std::string(bytes)))));
}

}  // namespace mir::fuzz
