#pragma once

#include "gemm.h"

namespace mir::cpu {

/// Many float32 products of one small size, which would take longer to block than to multiply.
class SmallGemm {
 public:
  /// The epilogue must be no more than a scale and a ReLU.
  static bool suits(const Product& product) {
    const auto hasUnitStride = [](const Plane& plane) {
      return plane.row == 1 || plane.column == 1;
    };
    return std::max({product.rows, product.columns, product.depth}) <= kLargestSide &&
           product.rows > 2 && product.packed == nullptr && product.extras.empty() &&
           hasUnitStride(product.a) && hasUnitStride(product.b) && product.result.column == 1;
  }

  static size_t scratchBytes() { return 2 * Scratch::bytesFor<float>(kLargestSide * kPitch); }

  SmallGemm(const Simd& simd, const Product& product, const Finish& finish, Scratch scratch)
      : simd_(simd),
        left_(scratch.take<float>(kLargestSide * kPitch)),
        right_(scratch.take<float>(kLargestSide * kPitch)),
        block_{.bPanel = simd.panelWidth,
               .cRow = product.result.row,
               .rows = product.rows,
               .columns = product.columns,
               .depth = product.depth,
               .finish = &finish} {}

  void run(const Plane& a, const Plane& b, const Plane& result) {
    block_.a = rowMajor(a, block_.rows, block_.depth, left_, block_.aRow);
    block_.b = rowMajor(b, block_.depth, block_.columns, right_, block_.bRow);
    block_.c = floatsOf(result);
    simd_.multiply[static_cast<int>(Words::Floats)](block_);
  }

 private:
  static constexpr int64_t kLargestSide = 64;
  static constexpr int64_t kPitch = paddedPitch(kLargestSide);

  const float* rowMajor(const Plane& plane, int64_t rows, int64_t columns, float* copy,
                        int64_t& pitch) const {
    pitch = plane.column == 1 ? plane.row : paddedPitch(columns);
    if (plane.column == 1) return floatsOf(plane);
    simd_.transpose(copy, pitch, floatsOf(plane), plane.column, rows, columns);
    return copy;
  }

  const Simd& simd_;
  float* left_;
  float* right_;
  Block block_;
};

}  // namespace mir::cpu
