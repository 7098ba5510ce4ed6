#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "mir/tensor.h"

namespace mir {

/// The strides of a dense, row-major array.
inline Extents denseStrides(std::span<const int64_t> shape) {
  Extents strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

/// Calls `visit(index)` for each index of `shape`, in row-major order.
void forEachIndex(std::span<const int64_t> shape, auto&& visit) {
  for (const int64_t extent : shape) {
    if (extent == 0) return;
  }
  std::array<int64_t, kMaxRank> index = {};
  while (true) {
    visit(std::span<const int64_t>(index.data(), shape.size()));
    size_t axis = shape.size();
    for (; axis > 0 && ++index[axis - 1] == shape[axis - 1]; --axis) index[axis - 1] = 0;
    if (axis == 0) return;
  }
}

inline int64_t offsetOf(std::span<const int64_t> index, std::span<const int64_t> strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < index.size(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// A plain element-by-element copy between two strided arrays of one shape.
void copyStrided(std::span<const int64_t> shape, size_t elementBytes, const std::byte* from,
                 std::span<const int64_t> fromStrides, std::byte* to,
                 std::span<const int64_t> toStrides);

}  // namespace mir
