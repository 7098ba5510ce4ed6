// cuBLASLt. It checks each attribute's size, and that operands are as aligned as the heuristic was
// told. It offers no epilogue in float64, and nothing at all under MIR_EMULATED_CUDA_NO_LT.

#include <cublasLt.h>

#include <array>
#include <bit>
#include <cstring>

#include "gemm.h"

using namespace emulator;

namespace {

struct Operation {
  cublasComputeType_t compute;
  int32_t transposeA = CUBLAS_OP_N;
  int32_t transposeB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Layout {
  Matrix matrix;
  int32_t batches = 1;
};

// It is also our algorithm.
struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::array<uint32_t, 4> alignments = {256, 256, 256, 256};
  uint32_t biasAlignment = 1;  // That of the address which the heuristic saw.
};
static_assert(sizeof(Preference) <= sizeof(cublasLtMatmulAlgo_t));

template <class T>
T& as(void* handle) {
  return *static_cast<T*>(handle);
}

template <class Handle>
cublasStatus_t create(Handle* handle, const auto& value) {
  *handle = reinterpret_cast<Handle>(new auto(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(void* handle) {
  delete static_cast<T*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t assign(T& field, const void* value, size_t bytes) {
  if (bytes != sizeof(T)) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

Gemm gemmOf(const Operation& operation, const std::array<void*, 4>& layouts) {
  const auto matrix = [&](size_t i) {
    if (as<Layout>(layouts[i]).batches != as<Layout>(layouts[0]).batches)
      fault("the matrices of a product disagree about the batch");
    return as<Layout>(layouts[i]).matrix;
  };
  if ((operation.epilogue & ~CUBLASLT_EPILOGUE_RELU_BIAS) > CUBLASLT_EPILOGUE_DEFAULT)
    fault("only the bias and ReLU epilogues are emulated");
  return {matrix(0),
          matrix(1),
          matrix(2),
          matrix(3),
          operation.transposeA != CUBLAS_OP_N,
          operation.transposeB != CUBLAS_OP_N,
          as<Layout>(layouts[0]).batches,
          false,
          operation.compute,
          (operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0 ? operation.bias : nullptr,
          (operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0};
}

// The manual's conditions for integer products of matrices in the ordinary layout.
bool suitsIntegerCores(const Gemm& gemm) {
  const int64_t sizes = gemm.a.pitch | gemm.b.pitch | gemm.a.rows | gemm.d.rows;
  return gemm.transposesA && !gemm.transposesB && sizes % 4 == 0 && gemm.bias == nullptr;
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* lightHandle) {
  if (!hasContext() || isCapturing()) return CUBLAS_STATUS_NOT_INITIALIZED;
  return create(lightHandle, 0);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
  const Call call;
  synchroniseDevice();
  return destroy<int>(lightHandle);
}

const char* cublasLtGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "an unsupported value or parameter was passed";
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "the call failed";
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* matmulDesc,
                                        cublasComputeType_t computeType, cudaDataType_t scaleType) {
  if (scaleType != scaleTypeOf(computeType)) return CUBLAS_STATUS_INVALID_VALUE;
  return create(matmulDesc, Operation{computeType});
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t matmulDesc) {
  return destroy<Operation>(matmulDesc);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void* buf,
                                              size_t sizeInBytes) {
  auto& operation = as<Operation>(matmulDesc);
  if (attr == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation.transposeA, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_DESC_TRANSB) return assign(operation.transposeB, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation.epilogue, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(operation.bias, buf, sizeInBytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* matLayout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  return create(matLayout,
                Layout{{type, static_cast<int64_t>(rows), static_cast<int64_t>(cols), ld}});
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t matLayout) {
  return destroy<Layout>(matLayout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void* buf, size_t sizeInBytes) {
  auto& layout = as<Layout>(matLayout);
  if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(layout.batches, buf, sizeInBytes);
  if (attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    return assign(layout.matrix.batchStride, buf, sizeInBytes);
  return CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  return create(pref, Preference{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  return destroy<Preference>(pref);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void* buf, size_t sizeInBytes) {
  auto& preference = as<Preference>(pref);
  if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(preference.workspaceBytes, buf, sizeInBytes);
  if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return assign(preference.reductions, buf, sizeInBytes);
  const size_t matrix = attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  return matrix < 4 ? assign(preference.alignments[matrix], buf, sizeInBytes)
                    : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*lightHandle*/, cublasLtMatmulDesc_t operationDesc,
    cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc,
    cublasLtMatrixLayout_t Ddesc, cublasLtMatmulPreference_t preference, int /*requestedAlgoCount*/,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int* returnAlgoCount) {
  const Call call;
  const Gemm gemm = gemmOf(as<Operation>(operationDesc), {Adesc, Bdesc, Cdesc, Ddesc});
  // The backend takes a refusal as a reason to go another way, which would hide this mistake.
  if (validate(gemm) != CUBLAS_STATUS_SUCCESS) fault("cuBLASLt was asked about an invalid product");
  *returnAlgoCount = 0;
  if (!setting("NO_LT").empty() || (gemm.d.type == CUDA_R_32I && !suitsIntegerCores(gemm)) ||
      (gemm.d.type == CUDA_R_64F && (gemm.bias != nullptr || gemm.hasRelu)))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  *returnAlgoCount = 1;
  Preference algorithm = as<Preference>(preference);
  algorithm.biasAlignment = 1U << std::countr_zero(reinterpret_cast<uintptr_t>(gemm.bias) | 256);
  heuristicResultsArray[0] = {.workspaceSize = algorithm.workspaceBytes};
  std::memcpy(&heuristicResultsArray[0].algo, &algorithm, sizeof algorithm);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*lightHandle*/, cublasLtMatmulDesc_t computeDesc,
                              const void* alpha, const void* A, cublasLtMatrixLayout_t Adesc,
                              const void* B, cublasLtMatrixLayout_t Bdesc, const void* beta,
                              const void* C, cublasLtMatrixLayout_t Cdesc, void* D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
  const Call call;
  Gemm gemm = gemmOf(as<Operation>(computeDesc), {Adesc, Bdesc, Cdesc, Ddesc});
  const auto& promised = *reinterpret_cast<const Preference*>(algo);
  const std::array<const void*, 4> data = {A, B, C, D};
  size_t i = 0;
  for (Matrix* matrix : {&gemm.a, &gemm.b, &gemm.c, &gemm.d}) {
    matrix->data = data[i];
    if (reinterpret_cast<uintptr_t>(data[i]) % promised.alignments[i] != 0)
      fault("a matrix is less aligned than cuBLASLt's heuristic was told");
    ++i;
  }
  if (reinterpret_cast<uintptr_t>(gemm.bias) % promised.biasAlignment != 0)
    fault("a bias is less aligned than the one that cuBLASLt's heuristic saw");
  if (workspaceSizeInBytes < promised.workspaceBytes) return CUBLAS_STATUS_INVALID_VALUE;
  return enqueueGemm(stream, gemm, alpha, beta, workspace, workspaceSizeInBytes);
}
