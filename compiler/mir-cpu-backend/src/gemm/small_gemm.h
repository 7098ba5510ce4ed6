#pragma once

#include "gemm/gemm.h"

namespace mir::cpu {

/// Many float32 products of one small size, which would take longer to block than to multiply.
class SmallGemm {
 public:
  /// Only the sizes and strides count. The epilogue must be no more than a scale and an Activation.
  static bool suits(const Product& product) {
    const auto hasUnitStride = [](const Plane& plane) {
      return plane.row == 1 || plane.column == 1;
    };
    const bool isSmall = std::max({product.rows, product.columns, product.depth}) <= kLargestSide;
    return isSmall && product.rows > 2 && product.packed.panels == nullptr &&
           product.extras.empty() && hasUnitStride(product.a) && hasUnitStride(product.b) &&
           product.result.column == 1;
  }

  static size_t scratchBytes() { return 2 * Scratch::bytesFor<float>(kLargestSide * kPitch); }

  /// The microkernel must be the plain one.
  SmallGemm(const InstructionSet& isa, const Microkernel& microkernel, const Product& product,
            const Finish& finish, Scratch scratch)
      : isa_(isa),
        microkernel_(microkernel),
        left_(scratch.take<float>(kLargestSide * kPitch)),
        right_(scratch.take<float>(kLargestSide * kPitch)),
        block_{.panelPitch = microkernel.panelWidth * kFloatBytes,
               .cPitch = product.result.row * kFloatBytes,
               .rows = product.rows,
               .columns = product.columns,
               .steps = product.depth,
               .finish = &finish} {}

  void run(const Product& product) {
    const Plane a = rowMajor(product.a, block_.rows, block_.steps, left_);
    const Plane b = rowMajor(product.b, block_.steps, block_.columns, right_);
    block_.a = a.data;
    block_.aPitch = a.row * kFloatBytes;
    block_.b = b.data;
    block_.bPitch = b.row * kFloatBytes;
    block_.c = product.result.data;
    microkernel_.multiply(block_);
  }

 private:
  static constexpr int64_t kLargestSide = 64;
  static constexpr int64_t kPitch = paddedPitch(kLargestSide);

  // The plane itself, or its elements in `copy`.
  Plane rowMajor(const Plane& plane, int64_t rows, int64_t columns, float* copy) const {
    if (plane.column == 1) return plane;
    const int64_t pitch = paddedPitch(columns);
    isa_.transpose(copy, pitch, plane.data, plane.column, rows, columns);
    return rowMajorPlane(copy, pitch);
  }

  const InstructionSet& isa_;
  const Microkernel& microkernel_;
  float* left_;
  float* right_;
  Block block_;
};

}  // namespace mir::cpu
