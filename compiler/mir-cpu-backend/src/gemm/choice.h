#pragma once

#include <vector>

#include "machine.h"

namespace mir::cpu {

/// What decides which microkernels can do a product.
struct ProductTypes {
  ElementType a;
  ElementType b;
  ElementType sums;
  bool isRightConstant = false;
};

/// Those of the machine's that can, the most preferred first. None loses anything of the operands,
/// unless the user has allowed bfloat16.
std::vector<const Microkernel*> microkernelsFor(const Machine& machine, const ProductTypes& types);

/// The first of those, for floats of up to 32 bits, which always have one.
const Microkernel& microkernelForFloats(const Machine& machine, ElementType a, ElementType b,
                                        bool isRightConstant);

/// The one for float32, which also reads operands that are not packed.
const Microkernel& plainMicrokernel(const Machine& machine);

}  // namespace mir::cpu
