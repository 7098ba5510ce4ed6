#pragma once

#include "integers/epilogue.h"
#include "integers/panels.h"

namespace mir::cpu {

/// A microkernel may read this far past the bytes of an input that has been copied.
inline constexpr int64_t kInputSlack = 128;

/// Some rows of an integer layer's input, as unsigned bytes. They may overlap, as windows do.
struct ByteRows {
  const uint8_t* data;
  int64_t bytes;
  std::span<const int64_t> rowStarts;
  std::span<const int64_t> segmentStarts;  ///< From the start of a row.
  /// One for each row. If they differ, the rows must follow each other at multiples of 8.
  const int32_t* zeroPoints;
};

/// The part of the result that some rows and one matrix of weights make.
struct IntegerTask {
  const ResultMatrix& result;
  int64_t firstRow;
  int64_t firstColumnOfMatrix;  ///< In the result.
  int64_t column;               ///< In the matrix, and a multiple of kSlabColumns.
  int64_t columns;
};

/// How a layer's blocks of rows are shared among threads, each for some of the columns.
class ColumnParts {
 public:
  ColumnParts() = default;
  ColumnParts(const Machine& machine, int64_t blocks, int64_t columns, double work);

  int64_t size() const { return ceilDivide(columns_, width_); }
  int64_t width() const { return width_; }
  int64_t startOf(int64_t part) const { return part * width_; }
  int64_t widthOf(int64_t part) const { return std::min(width_, columns_ - startOf(part)); }

 private:
  int64_t columns_ = 1;
  int64_t width_ = 1;
};

/// In the units of Machine::tasksFor.
double workOfIntegerLayer(int64_t rows, int64_t columns, int64_t depth);

/// How many of a layer's rows to take as one block, given the work of the whole.
int64_t rowsPerBlock(const Machine& machine, int64_t rows, int64_t depth, double work);

/// The product of one block of rows and packed weights, on one thread.
///
/// Gemm's blocking doesn't serve here: the rows overlap in the input, and the result may be
/// narrower than the sums, which so must be finished in one pass over the depth.
class IntegerGemm {
 public:
  IntegerGemm(const InstructionSet& isa, const PanelLayout& layout, const IntegerEpilogue& epilogue)
      : isa_(isa), layout_(layout), epilogue_(epilogue) {}

  size_t scratchBytes(int64_t rows, int64_t inputBytes) const;
  void run(const ByteRows& rows, const std::byte* packed, const IntegerTask& task,
           Scratch scratch) const;

 private:
  struct Left;
  struct Slab;

  Left prepare(const ByteRows& rows, bool needsWindow, Scratch& scratch) const;
  void clampToWindows(const ByteRows& rows, Left& left, Scratch& scratch) const;
  const int32_t* sumRows(const ByteRows& rows, Scratch& scratch) const;
  void multiply(const ByteRows& rows, const Left& left, const PanelLayout::Parts& weights,
                const Slab& slab) const;
  void addWhatRunsLeftOut(const ByteRows& rows, const Left& left, const PanelLayout::Parts& weights,
                          const Slab& slab) const;

  const InstructionSet& isa_;
  const PanelLayout& layout_;
  const IntegerEpilogue& epilogue_;
};

}  // namespace mir::cpu
