#include <algorithm>
#include <map>
#include <numeric>
#include <ostream>

#include "binary/layout.h"
#include "mir/binary/parts.h"
#include "mir/support/format.h"

namespace mir {
namespace binary {

std::vector<size_t> inFileOrder(const std::vector<TableRow>& table) {
  std::vector<size_t> order(table.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return table[a].bytes < table[b].bytes; });
  return order;
}

namespace {

template <class T>
std::string_view asChars(const T* items, size_t count = 1) {
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

bool haveEqualBytes(const MappedFile& a, const MappedFile& b) {
  if (a.bytes.size() != b.bytes.size()) return false;
  if (a.bytes.data() == b.bytes.data()) return true;
  bool areEqual = true;
  forEachChunk(a, [&](std::string_view chunk) {
    const std::string_view other = b.bytes.substr(chunk.data() - a.bytes.data(), chunk.size());
    areEqual = areEqual && chunk == other;
    releasePages({other, b.owner});
  });
  return areEqual;
}

class Writer {
 public:
  void add(const Part& part) {
    // Within one part, tensors that happen to be equal stay apart, as they are in memory.
    std::multimap<Digest, uint64_t> shareable;
    for (uint64_t row = 0; row < table_.size(); ++row) shareable.emplace(table_[row].checksum, row);
    std::vector<uint64_t> rows;
    // One weight under two shapes, such as a table that is also the last layer, is stored once.
    std::map<std::pair<const char*, size_t>, uint64_t> byAddress;
    for (const MappedFile& tensor : part.tensors) {
      const auto [entry, isNew] = byAddress.try_emplace({tensor.bytes.data(), tensor.bytes.size()});
      if (isNew) entry->second = rowFor(tensor, shareable);
      rows.push_back(entry->second);
    }
    const PartHeader header = {.kind = static_cast<uint64_t>(part.kind),
                               .tensorCount = rows.size(),
                               .bytes = part.bytes.bytes.size()};
    structure_ += asChars(&header);
    structure_ += asChars(rows.data(), rows.size());
    structure_ += part.bytes.bytes;
  }

  void write(std::ostream& out) {
    const std::vector<size_t> order = inFileOrder(table_);
    Header header = {
        .version = kVersion,
        .fileBytes = kTableOffset + table_.size() * sizeof(TableRow) + structure_.size(),
        .tensorCount = table_.size(),
        .structureBytes = structure_.size()};
    for (const size_t row : order) {
      table_[row].offset = aligned(header.fileBytes);
      header.fileBytes = table_[row].offset + table_[row].bytes;
    }

    std::string index = fmt::format("{}{}{}{}", kMagic, asChars(&header),
                                    asChars(table_.data(), table_.size()), structure_);
    header.checksum = digestOf(std::string_view(index).substr(kChecksummedFrom));
    out << index.replace(kMagic.size(), sizeof(header), asChars(&header));
    uint64_t end = index.size();
    for (const size_t row : order) {
      out << std::string(table_[row].offset - end, '\0');
      forEachChunk(tensors_[row], [&](std::string_view chunk) { out << chunk; });
      end = table_[row].offset + table_[row].bytes;
    }
  }

 private:
  uint64_t rowFor(const MappedFile& tensor, std::multimap<Digest, uint64_t>& shareable) {
    const Digest checksum = digestOf(tensor);
    const auto found = shareable.lower_bound(checksum);
    if (found != shareable.end() && found->first == checksum &&
        haveEqualBytes(tensor, tensors_[found->second])) {
      return shareable.extract(found).mapped();
    }
    table_.push_back({.bytes = tensor.bytes.size(), .checksum = checksum});
    tensors_.push_back(tensor);
    return table_.size() - 1;
  }

  std::vector<TableRow> table_;
  std::vector<MappedFile> tensors_;
  std::string structure_;
};

}  // namespace
}  // namespace binary

void writeParts(std::span<const Part> parts, std::ostream& out) {
  binary::Writer writer;
  for (const Part& part : parts) writer.add(part);
  writer.write(out);
}

}  // namespace mir
