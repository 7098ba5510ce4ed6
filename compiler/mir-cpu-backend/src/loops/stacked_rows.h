#pragma once

#include "loops/loop_nest.h"

namespace mir::cpu {

/// Views of one shape as matrices, whose rows are all the axes but one, in order.
class StackedRows {
 public:
  /// The views are numbered as a LoopNest numbers them.
  StackedRows(std::span<const BoundView> operands, const BoundView& result, int columnAxis)
      : outer_(operands, result), columns_(outer_.along(columnAxis)) {
    outer_.pushAxes(0, columnAxis);
    outer_.pushAxes(columnAxis + 1, result.rank);
    rows_ = outer_.pop();
  }

  int64_t rows() const { return outer_.size() * rows_.extent; }
  int64_t columns() const { return columns_.extent; }

  /// Calls `visit(planes, done, count)` for each stretch of the rows that one stride walks.
  void forEachStretch(int64_t row, int64_t rows, int64_t column, const auto& visit) const {
    LoopNest::Planes planes;
    for (int64_t done = 0; done < rows;) {
      const int64_t within = (row + done) % rows_.extent;
      const int64_t count = std::min(rows - done, rows_.extent - within);
      outer_.locate((row + done) / rows_.extent, rows_, columns_, planes);
      outer_.shift(planes, within, column);
      visit(planes, done, count);
      done += count;
    }
  }

 private:
  LoopNest outer_;
  Loop rows_;
  Loop columns_;
};

}  // namespace mir::cpu
