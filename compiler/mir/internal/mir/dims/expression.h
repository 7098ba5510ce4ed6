#pragma once

#include <string>
#include <vector>

#include "mir/dim.h"

namespace mir {

/// One level of a Dim, for code that spells extents in another language.
struct DimExpression {
  enum class Kind : uint8_t { Constant, Symbol, Sum, Product, FloorDiv, Min, Max, Broadcast };

  Kind kind;
  /// Two or more, combined from the left. A constant or a symbol has none.
  std::vector<Dim> arguments = {};
};

DimExpression expressionOf(const Dim& dim);

}  // namespace mir
