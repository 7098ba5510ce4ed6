#include "products/partial_softmaxes.h"

#include <algorithm>
#include <cmath>

namespace mir::cpu {

void PartialSoftmaxes::exponentiate(const InstructionSet& isa, int64_t part, const Plane& scores,
                                    int64_t keys, bool zeroNaN) const {
  for (int64_t row = 0; row < rows; ++row) {
    float* weights = floatsOf(scores) + row * scores.row;
    // Alone, a part that is wholly masked would give NaN.
    const bool isMasked =
        std::all_of(weights, weights + keys, [](float x) { return x == -HUGE_VALF; });
    largest(part, row) = -HUGE_VALF;
    sum(part, row) = 0;
    if (!isMasked)
      isa.exponentiate(weights, weights, 1, scores.row, keys, &sum(part, row), &largest(part, row));
    if (isMasked || (zeroNaN && std::isnan(sum(part, row)))) std::fill_n(weights, keys, 0.0F);
  }
}

void PartialSoftmaxes::merge(const Plane& result, bool zeroNaN) const {
  for (int64_t row = 0; row < rows; ++row) {
    float overall = -HUGE_VALF;
    for (int64_t part = 0; part < parts; ++part) overall = std::max(overall, largest(part, row));
    const auto shareOf = [&](int64_t part) { return std::exp(largest(part, row) - overall); };
    float total = 0;
    for (int64_t part = 0; part < parts; ++part) total += shareOf(part) * sum(part, row);

    float* to = floatsOf(result) + row * result.row;
    for (int64_t j = 0; j < columns; ++j) to[j * result.column] = 0;
    for (int64_t part = 0; part < parts; ++part) {
      const float factor = zeroNaN && std::isnan(total) ? 0 : shareOf(part) / total;
      for (int64_t j = 0; j < columns; ++j) to[j * result.column] += factor * at(part, row)[j];
    }
  }
}

}  // namespace mir::cpu
