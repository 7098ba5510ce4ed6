#pragma once

#include <algorithm>

#include "loops/loop_nest.h"

namespace mir::cpu {

/// The loops of a step whose result is a batch of matrices. Operand 0 has the result's rows, and
/// the `shared` operands after it are the same for every row. Batch axes along which those don't
/// move join the rows, so that [batch, sequence, K] @ [K, N] is one tall product.
class Matrices {
 public:
  Matrices(const Launch& launch, size_t shared) : nest_(launch.operands, launch.results[0]) {
    const int rank = launch.results[0].rank;
    Loop ownRows = nest_.along(rank - 2);
    std::fill_n(ownRows.strides.begin() + 1, shared, 0);
    nest_.pushAxes(0, rank - 2);
    nest_.push(ownRows);
    if (!nest_.innermost().movesAny(1, shared)) rows_ = nest_.pop();
    columns_ = nest_.along(rank - 1);
    for (size_t i = 1; i <= shared; ++i) rows_.strides[i] = launch.operands[i].strides[rank - 2];
  }

  int64_t count() const { return nest_.size(); }
  int64_t rows() const { return rows_.extent; }
  int64_t columns() const { return columns_.extent; }

  /// The last two axes of each operand, and then of the result.
  void locate(int64_t index, LoopNest::Planes& planes) const {
    nest_.locate(index, rows_, columns_, planes);
  }

 private:
  LoopNest nest_;
  Loop rows_;
  Loop columns_;
};

inline int64_t lastExtent(const BoundView& view, int fromEnd = 1) {
  return view.shape[view.rank - fromEnd];
}

}  // namespace mir::cpu
