#pragma once

#include "elementwise/formula_runner.h"
#include "gemm/partition.h"
#include "loops/plane.h"

namespace mir::cpu {

/// The end of a product or a convolution. Scale, bias, residual and an Activation are done
/// on the sums while they are in registers; the rest of the formula follows while the block is in
/// cache.
class Epilogue {
 public:
  /// `raw` is the type of the formula's operand 0. `extras` are the views of its other operands,
  /// of which `columnAxis` runs along the product's columns. Null keeps everything out of the
  /// registers.
  Epilogue(const InstructionSet& isa, Formula formula, ElementType raw, double scale,
           std::span<const View> extras, std::optional<size_t> columnAxis);

  /// Whether sums can be made in the result's own memory.
  bool sumsFitIn(const Plane& result) const {
    return result.column == 1 && resultWidth_ == kSumBytes && laneOf(result_) == result_;
  }
  /// Whether the product may be computed as its transpose.
  bool isSymmetric() const { return addends_.empty(); }
  /// Whether anything is left once sums in the result's memory have had their Finish.
  bool hasRest() const { return hasRest_; }
  size_t scratchBytes() const { return rest_.scratchBytes(); }

  /// For a block that starts at this row and column. `extras` are the whole planes.
  Finish finishAt(std::span<const Plane> extras, int64_t row, int64_t column) const;
  /// Does the rest. `result` and `extras` are the whole planes, and `sums` is that of `part`.
  void complete(const Plane& result, const Plane& sums, std::span<const Plane> extras,
                const Part& part, Scratch scratch) const;

 private:
  Formula takeRegisterPart(Formula formula, std::span<const View> extras,
                           std::optional<size_t> columnAxis);

  ElementType raw_;
  ElementType result_;
  int64_t resultWidth_;
  float scale_;
  std::vector<size_t> addends_;  // Among the extras.
  Activation activation_;
  bool hasRest_ = false;
  std::vector<int64_t> extraWidths_;
  FormulaRunner rest_;
};

}  // namespace mir::cpu
