#pragma once

#include "mir/graph.h"

namespace mir {

/// A score that has this much or less added, or that is set to it, has no weight beside a score
/// that is not masked. Exporters write -10000, the lowest float, or minus infinity.
inline constexpr double kMasked = -1e4;

/// What an Attention's formula does to its scores, with all but the masks left out.
class AttentionMask {
 public:
  explicit AttentionMask(const Operation& attention);

  /// Why nothing can be told of the keys that it hides, or "".
  const std::string& obstacle() const { return obstacle_; }

  /// bool[batch, keys]: those that some query sees.
  Value seenKeys() const;
  /// bool[batch, queries]: those that clearly see no key, and so weigh all of them.
  Value blindQueries() const;

 private:
  Value reduceHeads(ops::Reduction kind, Value x, int64_t keptAxis) const;

  const Operation& attention_;
  std::string obstacle_;
  Value levels_;  // Float32, with the rank of the scores.
};

}  // namespace mir
