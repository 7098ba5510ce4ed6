#include "mir/binary.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <ostream>
#include <sstream>

#include "mir/support/arithmetic.h"
#include "mir/support/digest.h"
#include "mir/support/disk_cache.h"
#include "mir/support/format.h"
#include "text/structure.h"

namespace mir {
namespace {

static_assert(std::endian::native == std::endian::little, "the file is used as it is mapped");

constexpr std::string_view kMagic = "\x89MIR\r\n\x1a\n";
constexpr uint64_t kVersion = 1;
constexpr uint64_t kTensorAlignment = 64;

// It follows the magic. The table follows it, then the structure, and then the tensors.
struct Header {
  uint64_t version;
  Digest checksum;  // Of all from `fileBytes` to the end of the structure.
  uint64_t fileBytes;
  uint64_t tensorCount;
  uint64_t structureBytes;
};

struct TableRow {
  uint64_t offset;
  uint64_t bytes;
  Digest checksum;
};

constexpr size_t kChecksummedFrom = kMagic.size() + offsetof(Header, fileBytes);
constexpr size_t kTableOffset = kMagic.size() + sizeof(Header);

uint64_t aligned(uint64_t offset) { return roundUp(offset, kTensorAlignment); }

template <class T>
std::string_view asChars(const T* items, size_t count = 1) {
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

// Small tensors lie together, so that reading a bias doesn't bring the pages of a matrix in.
std::vector<size_t> inFileOrder(const std::vector<TableRow>& table) {
  std::vector<size_t> order(table.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return table[a].bytes < table[b].bytes; });
  return order;
}

[[noreturn]] void damaged(std::string_view what) {
  fail("the file is damaged: {}; copy or convert it again", what);
}

class Reader {
 public:
  explicit Reader(const std::filesystem::path& path) : file_(mapFile(path)) {}

  Graph read() {
    readHeader();
    readTable();
    checkTensorsOnce();
    return parseStructure(
        structure_, [&](int64_t number, ElementType element, const Extents& shape) {
          if (number < 0 || number >= std::ssize(table_)) fail("there is no tensor @{}", number);
          const TableRow& row = table_[number];
          if (row.bytes != elementCount(shape) * bytesOf(element))
            fail("tensor @{} has {} bytes, which doesn't suit its type", number, row.bytes);
          const MappedFile region = regionOf(row);
          return Tensor::borrow(element, shape, region.bytes.data(),
                                ownerWithDigest(region, row.checksum));
        });
  }

 private:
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
  std::string_view structure_;
  size_t indexBytes_ = 0;
};

}  // namespace

void writeBinary(const Graph& graph, std::ostream& out) {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  const std::vector<Tensor> tensors = printStructure(graph, text);
  const std::string structure = std::move(text).str();

  std::vector<TableRow> table;
  for (const Tensor& tensor : tensors)
    table.push_back({0, tensor.byteSize(), digestOf(storageOf(tensor))});
  const std::vector<size_t> order = inFileOrder(table);
  Header header = {kVersion,
                   {},
                   kTableOffset + table.size() * sizeof(TableRow) + structure.size(),
                   table.size(),
                   structure.size()};
  for (const size_t number : order) {
    table[number].offset = aligned(header.fileBytes);
    header.fileBytes = table[number].offset + table[number].bytes;
  }

  std::string index = fmt::format("{}{}{}{}", kMagic, asChars(&header),
                                  asChars(table.data(), table.size()), structure);
  header.checksum = digestOf(std::string_view(index).substr(kChecksummedFrom));
  out << index.replace(kMagic.size(), sizeof(header), asChars(&header));
  uint64_t end = index.size();
  for (const size_t number : order) {
    out << std::string(table[number].offset - end, '\0');
    forEachChunk(storageOf(tensors[number]), [&](std::string_view chunk) { out << chunk; });
    end = table[number].offset + table[number].bytes;
  }
}

bool isBinary(std::string_view bytes) { return bytes.starts_with(kMagic.substr(0, 4)); }

Graph readBinary(const std::filesystem::path& path) { return Reader(path).read(); }

}  // namespace mir
