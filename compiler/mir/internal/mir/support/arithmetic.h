#pragma once

#include <cstdint>

namespace mir {

/// For `a` >= 0 and `b` > 0.
constexpr int64_t ceilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t roundUp(int64_t a, int64_t multiple) {
  return ceilDivide(a, multiple) * multiple;
}

}  // namespace mir
