#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <type_traits>

#include "runtime/shared_library.h"
#include "runtime/toolkit.h"

namespace mir::cuda {

struct CublasLt {
  SharedLibrary library = {"cuBLASLt", toolkitFiles("cublasLt", "cublas")};
  MIR_IMPORT(cublasLtCreate);
  MIR_IMPORT(cublasLtGetStatusString);
  MIR_IMPORT(cublasLtMatmulDescCreate);
  MIR_IMPORT(cublasLtMatmulDescDestroy);
  MIR_IMPORT(cublasLtMatmulDescSetAttribute);
  MIR_IMPORT(cublasLtMatrixLayoutCreate);
  MIR_IMPORT(cublasLtMatrixLayoutDestroy);
  MIR_IMPORT(cublasLtMatrixLayoutSetAttribute);
  MIR_IMPORT(cublasLtMatmulPreferenceCreate);
  MIR_IMPORT(cublasLtMatmulPreferenceDestroy);
  MIR_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  MIR_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  MIR_IMPORT(cublasLtMatmul);
};

struct Cublas {
  // The header overloads these two in C++, so decltype can't name them.
  using StridedGemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                     int, const void*, const void*, cudaDataType, int, long long,
                                     const void*, cudaDataType, int, long long, const void*, void*,
                                     cudaDataType, int, long long, int, cublasComputeType_t,
                                     cublasGemmAlgo_t);
  using BatchedGemm = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int,
                                     int, const void*, const void* const*, cudaDataType, int,
                                     const void* const*, cudaDataType, int, const void*,
                                     void* const*, cudaDataType, int, int, cublasComputeType_t,
                                     cublasGemmAlgo_t);
  static_assert(
      std::is_pointer_v<decltype(static_cast<StridedGemm*>(::cublasGemmStridedBatchedEx))>);
  static_assert(std::is_pointer_v<decltype(static_cast<BatchedGemm*>(::cublasGemmBatchedEx))>);

  SharedLibrary library = {"cuBLAS", toolkitFiles("cublas", "cublas")};
  MIR_IMPORT(cublasCreate);
  MIR_IMPORT(cublasSetStream);
  MIR_IMPORT(cublasSetWorkspace);
  MIR_IMPORT(cublasSetMathMode);
  MIR_IMPORT_AS(cublasGemmStridedBatchedEx, StridedGemm);
  MIR_IMPORT_AS(cublasGemmBatchedEx, BatchedGemm);
};

/// Each loads its library on first use, and throws if it is missing.
const CublasLt& cublasLt();
const Cublas& cublas();

/// As for the driver's statuses.
void check(cublasStatus_t status, const char* doing);
void checkRelease(cublasStatus_t status, const char* doing);

}  // namespace mir::cuda
