#pragma once

#include "elementwise/formula_runner.h"
#include "elementwise/requantization.h"
#include "kernels.h"
#include "loops/stacked_rows.h"

namespace mir::cpu {

/// The sums of an integer layer are made and finished in slabs of at most this size, which stay in
/// the first-level cache. A slab of few rows may be wider.
inline constexpr int64_t kSlabRows = 96;
inline constexpr int64_t kSlabColumns = 64;
inline constexpr int64_t kSlabElements = kSlabRows * kSlabColumns;
inline constexpr int64_t kWidestSlab = 1024;

/// The result of an integer layer as one matrix, beside its two zero points and the extra operands
/// of its epilogue.
class ResultMatrix : public StackedRows {
 public:
  ResultMatrix(const Launch& launch, int columnAxis);

  /// As those of unsigned bytes.
  void readInputZeroPoints(int32_t* to, int64_t row, int64_t rows) const;
  void readWeightZeroPoints(uint8_t* to, int64_t column, int64_t columns) const;

 private:
  uint8_t inputFlip_;
  uint8_t weightFlip_;
};

/// What turns a byte of this type into an unsigned one.
inline uint8_t flipOf(ElementType type) { return type == ElementType::I8 ? kSignBit : 0; }

/// The end of an integer layer. Zero points, scales, a bias, a float residual, a clamp and
/// requantisation take one pass over a slab, and the rest of the formula follows.
class IntegerEpilogue {
 public:
  IntegerEpilogue(const Request& request, const Formula& formula, size_t columnAxis);

  size_t scratchBytes() const;
  /// `slab` has its sums and their corrections, and starts at this row and column.
  void finish(const IntegerFinish& slab, const ResultMatrix& result, int64_t row, int64_t column,
              Scratch scratch) const;

 private:
  class Matcher;

  // The start of the formula. Operands are numbered as the formula numbers them.
  struct Fused {
    std::optional<int> integerBias;
    float scale = 1;
    std::vector<int> rowFactors;
    std::optional<int> columnFactor;
    std::vector<int> addends;
    IntegerFinish::Stores stores = IntegerFinish::Stores::Exact;
    bool clampsReal = false;
    Requantization requantization;
    Formula rest;
  };

  void finishStretch(IntegerFinish finish, const LoopNest::Planes& planes, Scratch scratch) const;

  const InstructionSet& isa_;
  size_t extras_;
  Fused fused_;
  FormulaRunner rest_;
};

}  // namespace mir::cpu
