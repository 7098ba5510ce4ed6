#pragma once

#include <cublas_v2.h>

#include <cstddef>
#include <cstdint>

#include "emulator.h"

namespace emulator {

/// Column-major. The rows and columns are those in memory, before any transposition.
struct Matrix {
  cudaDataType type = CUDA_R_32F;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;
  int64_t batchStride = 0;
  const void* data = nullptr;
};

/// d = relu(alpha * op(a) @ op(b) + beta * c + bias), as the cuBLAS manual defines it.
struct Gemm {
  Matrix a, b, c, d;
  bool transposesA = false;
  bool transposesB = false;
  int64_t batches = 1;
  bool isListed = false;  ///< Each matrix's data is then a list of addresses.
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
  const void* bias = nullptr;
  bool hasRelu = false;
};

size_t bytesOf(cudaDataType type);
/// The type of alpha and beta.
cudaDataType scaleTypeOf(cublasComputeType_t compute);
/// Whether the sizes, pitches and types fit together.
cublasStatus_t validate(const Gemm& gemm);
/// Under MIR_EMULATED_CUDA_NOT_SUPPORTED it refuses even what the heuristic has offered.
cublasStatus_t enqueueGemm(CUstream stream, const Gemm& gemm, const void* alpha, const void* beta,
                           void* workspace, size_t workspaceBytes);

}  // namespace emulator
