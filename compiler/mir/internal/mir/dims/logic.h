#pragma once

#include <optional>

#include "mir/dim.h"

namespace mir {

/// The polynomial q with q * b == a, if there is one.
std::optional<Dim> exactQuotient(const Dim& a, const Dim& b);

/// The extent of `a` broadcast against `b`, supposing that they are compatible.
/// It is not their maximum, because 0 against 1 gives 0.
Dim broadcastExtent(const Dim& a, const Dim& b);

/// Comparisons as arithmetic: each gives 1 or 0.
Dim isLess(const Dim& a, const Dim& b);
Dim isEqual(const Dim& a, const Dim& b);
/// `condition` must be 1 or 0.
inline Dim choose(const Dim& condition, const Dim& yes, const Dim& no) {
  return condition * yes + (1 - condition) * no;
}

}  // namespace mir
