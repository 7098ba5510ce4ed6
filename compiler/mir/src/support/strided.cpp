#include "mir/support/strided.h"

#include <cstring>

namespace mir {

void copyStrided(std::span<const int64_t> shape, size_t elementBytes, const std::byte* from,
                 std::span<const int64_t> fromStrides, std::byte* to,
                 std::span<const int64_t> toStrides) {
  if (elementCount(shape) == 0) return;
  const size_t rank = shape.size();
  const bool wholeRows = rank > 0 && fromStrides[rank - 1] == 1 && toStrides[rank - 1] == 1;
  const size_t runBytes = elementBytes * (wholeRows ? shape.back() : 1);
  const auto width = static_cast<int64_t>(elementBytes);
  forEachIndex(shape.first(wholeRows ? rank - 1 : rank), [&](std::span<const int64_t> index) {
    std::memcpy(to + offsetOf(index, toStrides) * width,
                from + offsetOf(index, fromStrides) * width, runBytes);
  });
}

}  // namespace mir
