#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "mir/ops.h"
#include "mir/support/format.h"

namespace mir {

/// For an operand of its formula.
inline bool isPerToken(const ops::RaggedAttention& op, size_t operand) {
  return std::count(op.perToken.begin(), op.perToken.end(), operand) > 0;
}

/// Throws unless a RaggedAttention's starts rise from 0 to `tokens`, by at most `longest` a step.
inline void checkSequenceStarts(std::span<const int64_t> starts, int64_t tokens, int64_t longest) {
  bool areValid = starts.front() == 0 && starts.back() == tokens;
  for (size_t i = 1; areValid && i < starts.size(); ++i)
    areValid = starts[i] >= starts[i - 1] && starts[i] - starts[i - 1] <= longest;
  if (!areValid) fail("the starts must rise from 0 to {}, by at most {} a step", tokens, longest);
}

}  // namespace mir
