#pragma once

#include "values.h"

namespace mir::checking {

struct Noise {
  /// The error of a sum or a function, as a multiple of a plain loop's worst.
  double slack = 8;
  /// The relative error to which the operands of products are rounded first.
  double operandError = 0;
};

/// Interprets the graph, and perturbs each result by as much as its op's Rounding allows.
Tensors interpretWithNoise(const Graph& graph, std::span<const Tensor> inputs, Noise noise,
                           uint64_t seed);

/// Whether elements of this type get noise. The narrow floats are always the interpreter's own.
inline bool isRounded(ElementType type) { return isFloat(type) && !isNarrow(type); }

/// Below this, a backend may flush to zero.
double tinyOf(ElementType type);

/// The magnitude, or 0 if there is none.
double finiteSize(double value);

}  // namespace mir::checking
