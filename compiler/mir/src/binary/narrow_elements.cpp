#include "binary/narrow_elements.h"

#include <array>
#include <climits>

#include "mir/ir/packed_blocks.h"
#include "mir/support/arithmetic.h"
#include "mir/support/held_bytes.h"

namespace mir::binary {
namespace {

bool sharesBytes(ElementType element, int64_t count) {
  return 2 * bitsOf(element) <= CHAR_BIT && element != ElementType::Bool && count > 1;
}

size_t packedBytes(ElementType element, int64_t count) {
  return ceilDivide(count, CHAR_BIT / bitsOf(element));
}

}  // namespace

MappedFile storedForm(const Tensor& tensor) {
  if (!sharesBytes(tensor.element(), tensor.size())) return storageOf(tensor);
  const int64_t bits = bitsOf(tensor.element());
  std::string packed(packedBytes(tensor.element(), tensor.size()), '\0');
  const std::span row(reinterpret_cast<uint8_t*>(packed.data()), packed.size());
  const std::span<const uint8_t> elements = tensor.elements<uint8_t>();
  for (int64_t i = 0; i < tensor.size(); ++i) pack(row, i, bits, elements[i]);
  return holdBytes(std::move(packed));
}

bool isPacked(size_t bytes, ElementType element, const Extents& shape) {
  const int64_t count = elementCount(shape);
  return sharesBytes(element, count) && bytes == packedBytes(element, count);
}

Tensor unpackElements(std::string_view bytes, ElementType element, const Extents& shape) {
  const int64_t bits = bitsOf(element);
  // How each pattern of bits is held in a byte of its own.
  std::array<std::byte, 16> held = {};
  for (int pattern = 0; pattern < 1 << bits; ++pattern) {
    const auto given = static_cast<std::byte>(pattern);
    storeScalar(element, &held[pattern], loadScalar(element, &given));
  }
  const std::span row(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  Tensor tensor(element, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.data()[i] = held[unpacked(row, i, bits)];
  return tensor;
}

}  // namespace mir::binary
