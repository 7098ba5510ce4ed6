#pragma once

#include "mir/tensor.h"

/// Always an array on the host. Copies share their elements.
struct OrtValue {
  mir::Tensor tensor;
};
