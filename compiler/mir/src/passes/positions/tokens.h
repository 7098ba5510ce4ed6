#pragma once

#include <optional>
#include <vector>

#include "mir/graph.h"

/// Which operations treat each position alone, and where the positions lie in their operands.
namespace mir {

inline constexpr int64_t kNoAxis = -1;

/// If each position along this axis of the result is computed from the same position of the
/// operands alone: that axis of each operand, or kNoAxis for one that all positions share.
std::optional<Axes> operandAxesOf(const Operation& operation, int64_t axis);

/// Where a value has its positions. A Reshape may have merged the two axes into one.
struct TokenAxes {
  int64_t batch = kNoAxis;
  int64_t sequence = kNoAxis;

  bool areMerged() const { return batch == sequence && batch != kNoAxis; }
  bool operator==(const TokenAxes&) const = default;
};

/// The positions of `batch` sequences. With a batch of 1, no value has a batch axis.
struct Tokens {
  Dim batch;
  Dim length;

  /// Whether the value has an element for each position, and doesn't broadcast along them.
  bool areAllIn(Value value, TokenAxes axes) const;

  /// Nothing if the operation mixes positions. An operand that they all share gets no axes.
  std::optional<std::vector<TokenAxes>> inOperands(const Operation& operation,
                                                   TokenAxes result) const;
  std::optional<TokenAxes> inResult(const Operation& operation, size_t operand,
                                    TokenAxes axes) const;

  /// The value as [batch, length, its other axes...], broadcast if need be.
  Value leading(Value value, TokenAxes axes) const;
  /// Undoes `leading`, for any extents of the first two axes.
  static Value restored(Value value, TokenAxes axes);
};

}  // namespace mir
