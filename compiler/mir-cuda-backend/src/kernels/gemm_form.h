#pragma once

#include "kernels/matmul.h"

namespace mir::cuda {

/// A product as cuBLAS would see it.
struct GemmForm {
  /// Its batch strides are those of the innermost batch axis.
  Gemm gemm;
  /// The batch axes of the Gemm's result, a and b. If there are several, no stride walks them all.
  Views batches;
};

/// Nothing if the type, the scale, a size or a stride is beyond cuBLAS.
std::optional<GemmForm> gemmFormOf(const Product& product, const Addends& addends = {});

/// The batch axes of each view of matrices.
Views batchesOf(const Product& product);

}  // namespace mir::cuda
