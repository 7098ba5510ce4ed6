#pragma once

#include <cmath>
#include <type_traits>

#include "mir/ops.h"

namespace mir::cpu {

/// Calls `visit` with the reduction's function, so that the choice is made outside the loops.
template <class Total>
void withCombiner(ops::Reduction kind, const auto& visit) {
  using ops::Reduction;
  using Wrapping = std::conditional_t<std::is_integral_v<Total>, uint64_t, Total>;
  if (kind == Reduction::Min)
    return visit([](Total a, Total b) { return a < b || std::isnan(a) ? a : b; });
  if (kind == Reduction::Max)
    return visit([](Total a, Total b) { return a > b || std::isnan(a) ? a : b; });
  if (kind == Reduction::Product)
    return visit([](Wrapping a, Wrapping b) { return static_cast<Total>(a * b); });
  visit([](Wrapping a, Wrapping b) { return static_cast<Total>(a + b); });
}

}  // namespace mir::cpu
