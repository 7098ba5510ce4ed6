#pragma once

#include <cmath>

#include "gemm/epilogue.h"

namespace mir::cpu {

/// The keys that a block of queries has to visit.
struct KeyRange {
  int64_t first = 0;
  int64_t end = 0;
  /// The most that the formula makes of a score of 0, at any other key.
  float highestOutside = 0;
  /// From the first key up to this one, the formula leaves every score as it is.
  int64_t endOfPlain = 0;
};

/// Finds the keys that an attention's mask hides from a whole block of queries, whatever the mask's
/// spelling, by running its formula on scores of 0.
class KeyRanges {
 public:
  /// `scores` gives float32, and is that of a kernel's raw sums.
  KeyRanges(const InstructionSet& isa, const Formula& scores, std::span<const View> masks);

  /// False if there is no mask, or the formula can make anything of a score.
  bool maySkip() const { return std::isfinite(gain_); }
  size_t scratchBytes(int64_t rows) const;

  /// The masks start at the block's first query. `first` is a multiple of `step`.
  KeyRange find(std::span<const Plane> masks, int64_t rows, int64_t keys, int64_t step,
                Scratch scratch) const;

  /// Whether the keys outside the range have no weight in float32, if no score is beyond `bound`
  /// before the formula, and each row has one of at least `lowestTop` after it.
  bool isSafeToSkip(const KeyRange& range, double bound, float lowestTop) const;

 private:
  /// What the formula makes of this score at those keys, or some that include the extremes.
  std::span<const float> probe(float score, std::span<const Plane> masks, int64_t rows,
                               int64_t first, int64_t count, Scratch scratch) const;
  float extremeOf(Function which, std::span<const float> values) const;

  const InstructionSet& isa_;
  double gain_;
  bool onlyShifts_;
  bool isScorePlusMask_;
  std::vector<int64_t> widths_;
  FormulaRunner formula_;
};

}  // namespace mir::cpu
