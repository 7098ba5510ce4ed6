#pragma once

#include <array>
#include <bit>

#include "codegen/views.h"

namespace mir::cuda {

/// How a layout presents its views.
struct Rows {
  int64_t count;
  int64_t length;
  int64_t packs;      ///< In each row.
  bool isContiguous;  ///< Whether the first view's rows run along its innermost axis.
};

/// The bytes of a kernel's `Arguments`, each field of which is a run of 64-bit words.
class Arguments {
 public:
  template <class... Words>
  Arguments& add(Words... words) {
    (addWord(std::bit_cast<int64_t>(words)), ...);
    return *this;
  }

  /// Adds a Layout of device/layout.cuh whose rows run along `axis`, in packs of `width`.
  Rows addLayoutAlong(Views views, int axis, int width);
  /// The same, with the longest rows that are neighbours in the first view.
  Rows addLayout(Views views, int width = 1);

  const void* data() const { return words_.data(); }
  size_t bytes() const { return size_ * sizeof(int64_t); }

 private:
  void addWord(int64_t word) {
    words_.at(size_) = word;
    ++size_;
  }
  /// Adds a Divisor of device/layout.cuh.
  void addDivisor(int64_t value);

  std::array<int64_t, 512> words_;  // A kernel takes at most 4 KiB.
  size_t size_ = 0;
};

}  // namespace mir::cuda
