#pragma once

#include "machine.h"

namespace mir::cpu {

/// A range of a product's rows and columns.
struct Part {
  int64_t row = 0;
  int64_t rows = 0;
  int64_t column = 0;
  int64_t columns = 0;
};

/// Cuts a product into parts for threads, along whichever axis repeats less work. Their columns
/// start on a multiple of the panel width.
class Partition {
 public:
  struct Wish {
    int64_t rows;
    int64_t columns;
    int64_t parts;
    /// If a is converted or gathered, each part of the columns does that again.
    bool copiesLeft;
  };

  Partition() = default;
  Partition(const Machine& machine, const Microkernel& microkernel, const Wish& wish);
  int64_t size() const { return rowParts_ * columnParts_; }
  Part operator[](int64_t index) const;

 private:
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t rowStep_ = 0;
  int64_t columnStep_ = 0;
  int64_t rowParts_ = 1;
  int64_t columnParts_ = 1;
};

}  // namespace mir::cpu
