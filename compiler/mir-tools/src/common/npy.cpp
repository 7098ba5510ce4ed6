#include "common/npy.h"

#include <fmt/format.h>
#include <zip.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ostream>

#include "mir/support/arithmetic.h"
#include "mir/support/format.h"
#include "mir/support/memory.h"
#include "mir/support/read_guard.h"
#include "mir/support/strided.h"

namespace mir::tools {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

// Such as "f4", without the byte order.
std::string descriptorOf(ElementType type) {
  return fmt::format("{}{}", nameOf(type)[0], bytesOf(type));
}

ElementType elementTypeOf(std::string_view descriptor) {
  using enum ElementType;
  for (const ElementType type : {F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64, Bool}) {
    if (descriptor.size() > 1 && descriptor.substr(1) == descriptorOf(type)) return type;
  }
  fail("the array's type {} is not supported", quote(descriptor));
}

// The header is a Python dict. Returns the value of `key` from just after `open` up to `close`.
std::string_view headerField(std::string_view header, std::string_view key, std::string_view open,
                             std::string_view close) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = header.find_first_of(open, colon);
  const size_t end =
      start == std::string_view::npos ? start : header.find_first_of(close, start + 1);
  if (end == std::string_view::npos) fail("the .npy header has no {}", quote(key));
  return header.substr(start + 1, end - start - 1);
}

Extents parseShape(std::string_view text) {
  constexpr std::string_view kSeparators = " ,L";  // Python 2 wrote long integers as 3L.
  Extents shape;
  size_t next = text.find_first_not_of(kSeparators);
  while (next != std::string_view::npos) {
    int64_t extent = 0;
    const auto [end, error] = std::from_chars(text.begin() + next, text.end(), extent);
    if (error != std::errc()) fail("the .npy header has the shape {}", quote(text));
    shape.push_back(extent);
    next = text.find_first_not_of(kSeparators, end - text.begin());
  }
  return shape;
}

void swapByteOrder(Tensor& tensor) {
  const size_t width = bytesOf(tensor.element());
  for (int64_t i = 0; i < tensor.size(); ++i)
    std::reverse(tensor.data() + i * width, tensor.data() + (i + 1) * width);
}

// A type that numpy lacks is widened without loss.
ElementType storedTypeOf(ElementType element) {
  if (element != ElementType::BF16 && !isNarrow(element)) return element;
  if (isFloat(element)) return ElementType::F32;
  return isSigned(element) ? ElementType::I8 : ElementType::U8;
}

bool isSameValue(Scalar a, Scalar b, ElementType element) {
  if (!isFloat(element)) return a == b;
  return a.real() == b.real() || (std::isnan(a.real()) && std::isnan(b.real()));
}

Tensor readEntry(zip_t* archive, zip_uint64_t index, size_t size) {
  const std::shared_ptr<std::byte> bytes = allocateBytes(size);
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, index, 0),
                                                               zip_fclose);
  if (!file) fail("it can't be unpacked: {}", zip_strerror(archive));
  const zip_int64_t bytesRead = zip_fread(file.get(), bytes.get(), size);
  if (std::cmp_not_equal(bytesRead, size)) fail("it is damaged");
  // libzip reports a wrong CRC only to a read that starts at the end.
  char beyond = 0;
  if (zip_fread(file.get(), &beyond, 1) != 0) fail("it is damaged");
  return parseNpy({reinterpret_cast<const char*>(bytes.get()), size});
}

}  // namespace

bool isNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

Tensor parseNpy(std::string_view bytes) {
  constexpr size_t kVersionEnd = 8;
  if (!isNpy(bytes) || bytes.size() < kVersionEnd + 4) fail("this is not a .npy file");
  const int version = static_cast<unsigned char>(bytes[kMagic.size()]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is unknown", version);
  const size_t lengthBytes = version == 1 ? 2 : 4;
  size_t length = 0;
  std::memcpy(&length, bytes.data() + kVersionEnd, lengthBytes);
  const std::string_view header = bytes.substr(kVersionEnd + lengthBytes, length);
  if (header.size() < length) fail("the file is truncated: it ends within its header");
  const std::string_view data = bytes.substr(kVersionEnd + lengthBytes + header.size());

  const std::string_view descriptor = headerField(header, "descr", "'\"", "'\"");
  const ElementType element = elementTypeOf(descriptor);
  const Extents shape = parseShape(headerField(header, "shape", "(", ")"));
  const size_t width = bytesOf(element);
  if (data.size() < elementCount(shape) * width) {
    fail("the file is truncated: it has {} bytes of data, but {}{} needs {}", data.size(),
         nameOf(element), listOf(shape), elementCount(shape) * width);
  }

  Extents strides = denseStrides(shape);
  if (headerField(header, "fortran_order", ":", ",}").find("True") != std::string_view::npos) {
    strides = denseStrides(Extents(shape.rbegin(), shape.rend()));
    std::reverse(strides.begin(), strides.end());
  }
  Tensor tensor(element, shape);
  copyStrided(shape, width, reinterpret_cast<const std::byte*>(data.data()), strides, tensor.data(),
              denseStrides(shape));
  const bool isBigEndian = descriptor[0] == '>';
  if (isBigEndian) swapByteOrder(tensor);
  if (element == ElementType::Bool) {
    // Any byte but 0 becomes 1.
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, tensor.at(i));
  }
  return tensor;
}

void writeNpy(const Tensor& tensor, std::ostream& out) {
  const ElementType element = storedTypeOf(tensor.element());
  const Tensor stored = element == tensor.element()
                            ? tensor
                            : Tensor::ofReals(element, tensor.shape(), tensor.toReals());
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  bytesOf(stored.element()) == 1 ? '|' : '<', descriptorOf(stored.element()),
                  fmt::join(stored.shape(), ", "), stored.shape().size() == 1 ? "," : "");
  // Spaces and a newline pad the header, so that the data is aligned.
  constexpr size_t kAlignment = 64;
  constexpr size_t kPrefix = 10;  // The magic string, the version and the header's length.
  const size_t dataStart = roundUp(kPrefix + header.size() + 1, kAlignment);
  header.resize(dataStart - kPrefix, ' ');
  header.back() = '\n';
  out << kMagic << '\x01' << '\0';  // Version 1.0.
  out << static_cast<char>(header.size() % 256) << static_cast<char>(header.size() / 256);
  out << header;
  out.write(reinterpret_cast<const char*>(stored.data()),
            static_cast<std::streamsize>(stored.byteSize()));
}

Tensor undoWidening(const Tensor& stored, ElementType element) {
  if (stored.element() == element || stored.element() != storedTypeOf(element)) return stored;
  Tensor narrow(element, stored.shape());
  for (int64_t i = 0; i < stored.size(); ++i) {
    const Scalar value = stored.at(i);
    narrow.set(i, value);
    if (!isSameValue(narrow.at(i), value, element)) return stored;
  }
  return narrow;
}

std::map<std::string, Tensor> readNpz(const std::filesystem::path& path,
                                      std::span<const std::string> names) {
  const std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!archive) fail("this is neither a folder nor a readable .npz file");
  ReadGuard::protect(path);
  std::map<std::string, Tensor> arrays;
  for (const std::string& name : names) {
    zip_stat_t entry;
    if (zip_stat(archive.get(), (name + ".npy").c_str(), 0, &entry) != 0) continue;
    arrays[name] =
        withErrorContext([&] { return "array " + quote(name); },
                         [&] { return readEntry(archive.get(), entry.index, entry.size); });
  }
  return arrays;
}

}  // namespace mir::tools
