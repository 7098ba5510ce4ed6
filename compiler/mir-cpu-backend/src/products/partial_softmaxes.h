#pragma once

#include "loops/plane.h"

namespace mir::cpu {

/// The attention of a few queries whose keys are split into parts. For each part and query it holds
/// the weighted sum of the values, the largest score, and the sum of exp(score - largest).
struct PartialSoftmaxes {
  int64_t parts = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  float* data = nullptr;

  int64_t floats() const { return parts * rows * pitch(); }
  Plane resultsOf(int64_t part) const { return rowMajorPlane(at(part, 0), pitch()); }

  /// Turns one part's scores into weights that are not normalised.
  void exponentiate(const InstructionSet& isa, int64_t part, const Plane& scores, int64_t keys,
                    bool zeroNaN) const;
  void merge(const Plane& result, bool zeroNaN) const;

 private:
  int64_t pitch() const { return columns + 2; }
  float* at(int64_t part, int64_t row) const { return data + (part * rows + row) * pitch(); }
  float& largest(int64_t part, int64_t row) const { return at(part, row)[columns]; }
  float& sum(int64_t part, int64_t row) const { return at(part, row)[columns + 1]; }
};

}  // namespace mir::cpu
