#pragma once

#include "mir/tensor.h"

/// Each gives a new sequence and leaves the old one as it was. At either end they take amortised
/// constant time, so a Loop builds a sequence in linear time. The position must be in range.
namespace mir {

Tensor withItemInserted(const Tensor& sequence, size_t position, const Tensor& item);
Tensor withItemErased(const Tensor& sequence, size_t position);

}  // namespace mir
