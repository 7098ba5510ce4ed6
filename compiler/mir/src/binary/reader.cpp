#include <algorithm>
#include <cstring>

#include "binary/layout.h"
#include "mir/binary.h"
#include "mir/binary/parts.h"
#include "mir/support/disk_cache.h"
#include "mir/support/format.h"

namespace mir {
namespace binary {
namespace {

[[noreturn]] void damaged(std::string_view what) {
  fail("the file is damaged: {}; copy or convert it again", what);
}

class Reader {
 public:
  explicit Reader(MappedFile file) : file_(std::move(file)) {}

  std::vector<Part> read() {
    readHeader();
    readTable();
    checkTensorsOnce();
    if (header_.version == 1) return {partOfVersion1()};
    std::vector<Part> parts;
    while (!structure_.empty()) {
      Part part = takePart();
      if (findPart(parts, part.kind) != nullptr) damaged("it has a part twice");
      parts.push_back(std::move(part));
    }
    if (findPart(parts, PartKind::Graph) == nullptr && findPart(parts, PartKind::Source) == nullptr)
      damaged("it holds no model");
    return parts;
  }

 private:
  Part partOfVersion1() const {
    Part part = {.kind = PartKind::Graph, .bytes = {structure_, file_.owner}};
    for (size_t row = 0; row < table_.size(); ++row) part.tensors.push_back(tensorAt(row));
    return part;
  }

  Part takePart() {
    const auto header = take<PartHeader>();
    if (header.kind == 0 || header.kind > static_cast<uint64_t>(PartKind::Outline))
      damaged("it has a part of an unknown kind");
    Part part = {.kind = static_cast<PartKind>(header.kind)};
    for (uint64_t i = 0; i < header.tensorCount; ++i)
      part.tensors.push_back(tensorAt(take<uint64_t>()));
    part.bytes = {takeBytes(header.bytes), file_.owner};
    return part;
  }

  template <class T>
  T take() {
    T value = {};
    std::memcpy(&value, takeBytes(sizeof(T)).data(), sizeof(T));
    return value;
  }

  std::string_view takeBytes(uint64_t count) {
    if (count > structure_.size()) damaged("a part runs past its end");
    const std::string_view bytes = structure_.substr(0, count);
    structure_.remove_prefix(count);
    return bytes;
  }

  MappedFile tensorAt(uint64_t row) const {
    if (row >= table_.size()) damaged("a part has a tensor that the table lacks");
    const MappedFile region = regionOf(table_[row]);
    return {region.bytes, ownerWithDigest(region, table_[row].checksum)};
  }

  MappedFile regionOf(const TableRow& row) const {
    return {file_.bytes.substr(row.offset, row.bytes), file_.owner};
  }

  void readHeader() {
    const std::string_view bytes = file_.bytes;
    if (!isBinary(bytes)) fail("this is not a .mir file");
    if (bytes.size() < kTableOffset) fail("the file is truncated: it ends within its header");
    if (!bytes.starts_with(kMagic)) damaged("its first bytes changed, as in a transfer as text");
    std::memcpy(&header_, bytes.data() + kMagic.size(), sizeof(header_));
    if (header_.version > kVersion) {
      fail(
          "this is version {} of the .mir format, newer than the version {} that this release "
          "reads; upgrade, or convert the ONNX model again",
          header_.version, kVersion);
    }
    if (header_.version == 0) damaged("it has no version");
    if (header_.fileBytes > bytes.size())
      fail("the file is truncated: it has {} of its {} bytes", bytes.size(), header_.fileBytes);
    if (header_.fileBytes < bytes.size()) damaged("it is longer than its header says");
  }

  void readTable() {
    const std::string_view rest = file_.bytes.substr(kTableOffset);
    const size_t tableBytes = header_.tensorCount * sizeof(TableRow);
    if (header_.tensorCount > rest.size() / sizeof(TableRow) ||
        header_.structureBytes > rest.size() - tableBytes) {
      damaged("its graph runs past its end");
    }
    structure_ = rest.substr(tableBytes, header_.structureBytes);
    indexBytes_ = kTableOffset + tableBytes + structure_.size();
    if (digestOf(file_.bytes.substr(0, indexBytes_).substr(kChecksummedFrom)) != header_.checksum)
      damaged("its graph doesn't match its checksum");
    table_.resize(header_.tensorCount);
    std::copy_n(rest.data(), tableBytes, reinterpret_cast<char*>(table_.data()));
    for (const TableRow& row : table_) {
      if (row.offset % kTensorAlignment != 0 || row.offset > header_.fileBytes ||
          row.bytes > header_.fileBytes - row.offset) {
        damaged("a tensor lies outside it");
      }
    }
  }

  // Reading all the weights would be most of a start, so the cache remembers a large file as sound
  // for as long as it stays unchanged.
  void checkTensorsOnce() const {
    constexpr size_t kAlwaysChecked = size_t{1} << 20;
    if (file_.bytes.size() <= kAlwaysChecked || file_.revision.empty()) return checkTensors();
    const std::string key = fmt::format("sound {} {}", toHex(header_.checksum), file_.revision);
    if (findInCache(key)) return;
    checkTensors();
    storeInCache(key, {});
  }

  void checkTensors() const {
    uint64_t end = indexBytes_;
    for (const size_t number : inFileOrder(table_)) {
      const TableRow& row = table_[number];
      if (row.offset != aligned(end) ||
          file_.bytes.substr(end, row.offset - end).find_first_not_of('\0') != std::string::npos) {
        damaged(fmt::format("the padding before tensor @{} is wrong", number));
      }
      if (digestOf(regionOf(row)) != row.checksum)
        damaged(fmt::format("tensor @{} doesn't match its checksum", number));
      end = row.offset + row.bytes;
    }
    if (end != header_.fileBytes) damaged("it goes on after its last tensor");
  }

  MappedFile file_;
  Header header_ = {};
  std::vector<TableRow> table_;
  std::string_view structure_;  // What is left to read of it.
  size_t indexBytes_ = 0;
};

}  // namespace
}  // namespace binary

std::vector<Part> readParts(const MappedFile& file) { return binary::Reader(file).read(); }

}  // namespace mir
