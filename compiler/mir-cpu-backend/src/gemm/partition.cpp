#include "gemm/partition.h"

namespace mir::cpu {

Partition::Partition(const Machine& machine, const Microkernel& microkernel, const Wish& wish)
    : rows_(wish.rows), columns_(wish.columns), rowStep_(wish.rows), columnStep_(wish.columns) {
  if (wish.parts <= 1) return;
  // Splitting the columns rereads a, and splitting the rows rereads b.
  constexpr int64_t kFewestColumns = 64;
  constexpr int64_t kFewestRows = 96;
  int64_t rowParts = rows_ / kFewestRows;
  const bool isNarrow = columns_ < 2 * kFewestColumns;
  if (isNarrow) rowParts = std::max(rowParts, rows_ / (2 * microkernel.tileRows));
  rowParts = std::clamp<int64_t>(rowParts, 1, wish.parts);
  // A divisor of the count shares out evenly.
  while (wish.parts % rowParts != 0) --rowParts;
  rowStep_ = roundUp(ceilDivide(rows_, rowParts), microkernel.tileRows);
  rowParts_ = ceilDivide(rows_, rowStep_);

  int64_t parts = wish.parts;
  if (wish.copiesLeft) parts = std::min<int64_t>(parts, machine.pool.threads());
  // One or two rows use tiles that are several panels wide.
  int64_t multiple = microkernel.panelWidth;
  if (rows_ <= 2) multiple = std::max(multiple, kFewestColumns);
  columnStep_ = roundUp(ceilDivide(columns_, ceilDivide(parts, rowParts_)), multiple);
  columnParts_ = ceilDivide(columns_, columnStep_);
}

Part Partition::operator[](int64_t index) const {
  if (size() == 1) return {.rows = rows_, .columns = columns_};
  const int64_t row = index / columnParts_ * rowStep_;
  const int64_t column = index % columnParts_ * columnStep_;
  return {.row = row,
          .rows = std::min(rowStep_, rows_ - row),
          .column = column,
          .columns = std::min(columnStep_, columns_ - column)};
}

}  // namespace mir::cpu
