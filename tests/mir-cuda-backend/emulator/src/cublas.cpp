#include "gemm.h"

using namespace emulator;

struct cublasContext {
  CUstream stream = nullptr;
  void* workspace = nullptr;
  size_t workspaceBytes = 0;
};

namespace {

Matrix stored(cudaDataType type, int rows, int columns, cublasOperation_t operation, int pitch,
              int64_t batchStride, const void* data) {
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  return {type, rows, columns, pitch, batchStride, data};
}

cublasStatus_t submit(cublasHandle_t handle, const Gemm& gemm, const void* alpha,
                      const void* beta) {
  if (isCapturing() && handle->workspace == nullptr)
    fault("without a workspace, cuBLAS may add allocations to a graph");
  return enqueueGemm(handle->stream, gemm, alpha, beta, handle->workspace, handle->workspaceBytes);
}

}  // namespace

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (!hasContext() || isCapturing()) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  const Call call("cublasDestroy");
  synchroniseDevice();
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

// As the real one does, this discards the workspace.
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  *handle = {streamId};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace,
                                  size_t workspaceSizeInBytes) {
  *handle = {handle->stream, workspace, workspaceSizeInBytes};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t mode) {
  return (mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_DEFAULT_MATH
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasGemmStridedBatchedEx(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n, int k,
    const void* alpha, const void* A, cudaDataType Atype, int lda, long long strideA, const void* B,
    cudaDataType Btype, int ldb, long long strideB, const void* beta, void* C, cudaDataType Ctype,
    int ldc, long long strideC, int batchCount, cublasComputeType_t computeType,
    cublasGemmAlgo_t /*algo*/) {
  const Call call;
  const Matrix c = {Ctype, m, n, ldc, strideC, C};
  return submit(
      handle,
      {stored(Atype, m, k, transa, lda, strideA, A), stored(Btype, k, n, transb, ldb, strideB, B),
       c, c, transa != CUBLAS_OP_N, transb != CUBLAS_OP_N, batchCount, false, computeType},
      alpha, beta);
}

cublasStatus_t cublasGemmBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                   cublasOperation_t transb, int m, int n, int k, const void* alpha,
                                   const void* const Aarray[], cudaDataType Atype, int lda,
                                   const void* const Barray[], cudaDataType Btype, int ldb,
                                   const void* beta, void* const Carray[], cudaDataType Ctype,
                                   int ldc, int batchCount, cublasComputeType_t computeType,
                                   cublasGemmAlgo_t /*algo*/) {
  const Call call;
  const Matrix c = {Ctype, m, n, ldc, 0, Carray};
  return submit(
      handle,
      {stored(Atype, m, k, transa, lda, 0, Aarray), stored(Btype, k, n, transb, ldb, 0, Barray), c,
       c, transa != CUBLAS_OP_N, transb != CUBLAS_OP_N, batchCount, true, computeType},
      alpha, beta);
}
