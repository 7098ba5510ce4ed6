#pragma once

#include "instruction_sets/instruction_set.h"

namespace mir::cpu {

/// In bytes, and signed, since strides may be negative.
inline int64_t widthOf(ElementType type) { return static_cast<int64_t>(bytesOf(type)); }

/// The part of `plane`, whose elements are `width` bytes, that starts at this row and column.
inline Plane offset(const Plane& plane, int64_t width, int64_t row, int64_t column) {
  return {plane.data + (row * plane.row + column * plane.column) * width, plane.row, plane.column};
}

inline Plane transposed(const Plane& plane) { return {plane.data, plane.column, plane.row}; }

inline Plane rowMajorPlane(const void* data, int64_t row) {
  return {static_cast<std::byte*>(const_cast<void*>(data)), row, 1};
}

/// With no more columns than this, a plane is better walked along its rows.
inline constexpr int64_t kNarrowPlane = 3;

/// For a plane of float32.
inline float* floatsOf(const Plane& plane) { return reinterpret_cast<float*>(plane.data); }
inline constexpr int64_t kFloatBytes = sizeof(float);

}  // namespace mir::cpu
