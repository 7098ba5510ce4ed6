#pragma once

#include "instruction_sets/instruction_set.h"

namespace mir::cpu {

/// sums = scale * a @ b for float64, or a @ b for integers of 16 bits or more. `sums` is row-major,
/// and in the lane type of `type`. Float64 goes to OpenBLAS where its strides allow.
void multiplyWide(ElementType type, const Plane& sums, const Plane& a, const Plane& b, int64_t rows,
                  int64_t columns, int64_t depth, double scale);

}  // namespace mir::cpu
