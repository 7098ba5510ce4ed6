#pragma once

// A register tile's sums, and how they are finished and stored.

#include "simd/microkernels/inner_loops.h"

namespace mir::cpu {
namespace {

template <int kRows, int kVectors>
struct Sums {
  // Calls `visit(sum, row, column)`.
  MIR_INLINE void forEach(auto visit) {
    MIR_UNROLL for (int i = 0; i < kRows; ++i) {
      MIR_UNROLL for (int j = 0; j < kVectors; ++j) visit(at[i][j], i, j * kLanes);
    }
  }

  static constexpr bool endsRow(int column) { return column + kLanes == kVectors * kLanes; }

  Words at[kRows][kVectors];
};

// One part at a time, since there are few registers left for its constants.
template <int kRows, int kVectors>
MIR_INLINE void activate(Sums<kRows, kVectors>& sums, const Activation& f) {
  if (f.kind == Activation::Kind::None) return;
  const auto clamp = [&](Floats x) { return smaller(splat(f.high), larger(splat(f.low), x)); };
  if (f.kind == Activation::Kind::Clamp)
    return sums.forEach([&](Floats& sum, int, int) { sum = clamp(sum); });
  const auto ramp = [&](Floats x) {
    return clamp(multiplyAdd(x, splat(f.slope), splat(f.intercept)));
  };
  if (f.gates) {
    sums.forEach([&](Floats& sum, int, int) { sum *= ramp(sum); });
  } else {
    sums.forEach([&](Floats& sum, int, int) { sum = ramp(sum); });
  }
  sums.forEach(
      [&](Floats& sum, int, int) { sum = multiplyAdd(sum, splat(f.factor), splat(f.offset)); });
}

// In each of these, `count` is the number of columns in a vector.

template <int kRows, int kVectors>
MIR_INLINE void finishSums(Sums<kRows, kVectors>& sums, const Finish& finish, int64_t row,
                           int64_t column, int64_t count) {
  if (finish.scale != 1) sums.forEach([&](Floats& sum, int, int) { sum *= finish.scale; });
  for (int which = 0; which < 2 && finish.addends[which] != nullptr; ++which) {
    const int64_t pitch = finish.addendRows[which];
    const float* addend = finish.addends[which] + row * pitch + column;
    sums.forEach([&](Floats& sum, int, int j) {
      sum += loadSome(addend + j, count);
      if (sums.endsRow(j)) addend = opaque(addend + pitch);
    });
  }
  activate(sums, finish.activation);
}

template <ElementType kSums, int kRows, int kVectors>
MIR_INLINE void storeSums(Sums<kRows, kVectors>& sums, const Block& block, int64_t row,
                          int64_t column, int64_t count) {
  const int64_t pitch = block.cPitch;
  const auto forEachInC = [&](auto visit) {
    std::byte* c = block.c + row * pitch + column * kSumBytes;
    sums.forEach([&](Words& sum, int, int j) {
      visit(sum, c + j * kSumBytes);
      if (sums.endsRow(j)) c = opaque(c + pitch);
    });
  };
  // Earlier sums are added last, by when they have arrived in cache.
  if (block.accumulate) {
    forEachInC([&](Words& sum, const std::byte* c) {
      if constexpr (kSums == ElementType::I32) {
        sum = plus<Bits>(sum, loadSome(c, count));
      } else {
        sum += loadSome(c, count);
      }
    });
  }
  if (kSums == ElementType::F32 && block.finish != nullptr)
    finishSums(sums, *block.finish, row, column, count);
  forEachInC([&](Words sum, std::byte* c) { storeSome(c, sum, count); });
}

}  // namespace
}  // namespace mir::cpu
