#include "partition.h"

namespace mir::cpu {

Partition::Partition(const Machine& machine, int64_t rows, int64_t columns, int64_t count,
                     bool copiesLeft)
    : rows_(rows),
      columns_(columns),
      rowStep_(rows),
      columnStep_(columns),
      rowParts_(1),
      columnParts_(1) {
  if (count <= 1) return;
  const Simd& simd = machine.simd;
  // Splitting the columns rereads a, and splitting the rows rereads b.
  constexpr int64_t kFewestColumns = 64;
  constexpr int64_t kFewestRows = 96;
  const int64_t mostRowParts = std::max<int64_t>(
      rows / kFewestRows, columns < 2 * kFewestColumns ? rows / (2 * simd.tileRows) : 1);
  // A divisor of the count shares out evenly.
  int64_t rowParts = std::clamp<int64_t>(mostRowParts, 1, count);
  while (count % rowParts != 0) --rowParts;
  rowStep_ = roundUp(ceilDivide(rows, rowParts), simd.tileRows);
  rowParts_ = ceilDivide(rows, rowStep_);
  if (copiesLeft) count = std::min<int64_t>(count, machine.pool.threads());
  columnStep_ = roundUp(ceilDivide(columns, ceilDivide(count, rowParts_)),
                        std::max(simd.panelWidth, rows <= 2 ? kFewestColumns : 0));
  columnParts_ = ceilDivide(columns, columnStep_);
}

Part Partition::operator[](int64_t index) const {
  if (size() == 1) return {0, rows_, 0, columns_};
  const int64_t row = index / columnParts_ * rowStep_;
  const int64_t column = index % columnParts_ * columnStep_;
  return {row, std::min(rowStep_, rows_ - row), column, std::min(columnStep_, columns_ - column)};
}

}  // namespace mir::cpu
