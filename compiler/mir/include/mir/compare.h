#pragma once

#include <string>

#include "mir/tensor.h"

namespace mir {

/// Floats agree if |got - want| <= absolute + relative * |want|, and NaN agrees with NaN. The
/// relative part is never below two units in the last place. Other types must be equal.
struct Tolerance {
  double relative = 1e-3;
  double absolute = 1e-5;
};

/// Says how many elements differ and which is worst; empty if the tensors agree.
std::string describeDifference(const Tensor& got, const Tensor& want,
                               const Tolerance& tolerance = {});

}  // namespace mir
