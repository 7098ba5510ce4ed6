#pragma once

#include "machine.h"

namespace mir::cpu {

/// A range of a product's rows and columns. Columns start on a multiple of the panel width.
struct Part {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

/// Cuts a product into about `count` parts for threads, along whichever axis repeats less work.
class Partition {
 public:
  /// If a is converted or gathered, each part of the columns does that again.
  Partition(const Machine& machine, int64_t rows, int64_t columns, int64_t count, bool copiesLeft);
  int64_t size() const { return rowParts_ * columnParts_; }
  Part operator[](int64_t index) const;

 private:
  int64_t rows_;
  int64_t columns_;
  int64_t rowStep_;
  int64_t columnStep_;
  int64_t rowParts_;
  int64_t columnParts_;
};

}  // namespace mir::cpu
