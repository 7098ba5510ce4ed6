#pragma once

#include <memory>

#include "mir/backend.h"

namespace mir {

struct CudaOptions {
  /// What cuBLAS may round the operands of float32 products to. Sums stay in float32.
  enum class Precision : uint8_t { Full, TF32, F16, BF16 };

  /// The GPU's number among those that CUDA_VISIBLE_DEVICES leaves.
  int device = 0;
  Precision precision = Precision::Full;
  /// The caller's cudaStream_t, on which all runs then take their turn. It must outlive the
  /// backend. By default each Context has a stream of its own, which waits for the default stream.
  void* stream = nullptr;
};

/// Loads the driver, NVRTC and cuBLAS, and throws an Error that says why if no GPU can be used.
///
/// It works in the GPU's primary context, so memory from cudaMalloc or PyTorch can be passed with
/// Tensor::borrowFromDevice. A run reads such inputs after the work that is already on its stream,
/// and its outputs are complete when it returns.
std::shared_ptr<const Backend> createCudaBackend(const CudaOptions& options = {});

}  // namespace mir
