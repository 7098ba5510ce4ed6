#pragma once

// Copies in which one side has a small stride, as the channels of a pixel do. The compiler turns
// each stride that it knows into shuffles.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

template <class T, int kStride>
void pickColumns(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    const T* __restrict from = reinterpret_cast<const T*>(in->data) + row * in->row;
    T* __restrict to = reinterpret_cast<T*>(out.data) + row * out.row;
    for (int64_t i = 0; i < columns; ++i) to[i] = from[i * kStride];
  }
}

template <class T, int kColumns>
void interleaveColumns(const Plane& out, const Plane* in, int64_t rows, int64_t /*columns*/) {
  const T* __restrict from = reinterpret_cast<const T*>(in->data);
  T* __restrict to = reinterpret_cast<T*>(out.data);
  const int64_t pitch = in->column;
  for (int64_t i = 0; i < rows; ++i) {
    MIR_UNROLL for (int j = 0; j < kColumns; ++j) to[i * kColumns + j] = from[j * pitch + i];
  }
}

template <class T>
constexpr Interleaving kInterleaving = {
    .pick = {pickColumns<T, 2>, pickColumns<T, 3>, pickColumns<T, 4>},
    .interleave = {interleaveColumns<T, 2>, interleaveColumns<T, 3>, interleaveColumns<T, 4>}};

const Interleaving* interleavingOf(int64_t width) {
  if (width == 1) return &kInterleaving<uint8_t>;
  return width == kWordBytes ? &kInterleaving<uint32_t> : nullptr;
}

}  // namespace
}  // namespace mir::cpu
