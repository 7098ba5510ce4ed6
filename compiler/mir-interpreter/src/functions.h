#pragma once

#include <span>

#include "mir/formula.h"

namespace mir::reference {

/// `type` is that of the last argument. The caller rounds the result.
Scalar applyFunction(Function function, ElementType type, std::span<const Scalar> arguments);

/// Quantize or Dequantize, of (x, scale, zero point). `type` is that of the integers.
Scalar applyQuantization(Function function, ElementType type, std::span<const Scalar> arguments);

}  // namespace mir::reference
