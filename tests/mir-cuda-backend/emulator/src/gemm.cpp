#include "gemm.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "mir/element_type.h"

namespace emulator {
namespace {

using mir::ElementType;
using mir::Scalar;

ElementType elementOf(cudaDataType type) {
  if (type == CUDA_R_8I) return ElementType::I8;
  if (type == CUDA_R_32I) return ElementType::I32;
  if (type == CUDA_R_16F) return ElementType::F16;
  if (type == CUDA_R_16BF) return ElementType::BF16;
  return type == CUDA_R_32F ? ElementType::F32 : ElementType::F64;
}

std::byte* batchOf(const Gemm& gemm, const Matrix& matrix, int64_t batch) {
  auto* data = static_cast<std::byte*>(const_cast<void*>(matrix.data));
  if (!gemm.isListed) return data + batch * matrix.batchStride * bytesOf(matrix.type);
  // A list is read 16 bytes at a time, so it must be aligned and padded to that.
  if (reinterpret_cast<uintptr_t>(data) % 16 != 0) fault("a list of matrices is misaligned");
  std::array<std::byte*, 2> pair = {};
  std::memcpy(pair.data(), data + batch / 2 * sizeof pair, sizeof pair);
  std::byte* listed = pair[batch % 2];
  if (reinterpret_cast<uintptr_t>(listed) % 16 != 0) fault("a listed matrix is misaligned");
  return listed;
}

// What the compute type leaves of an operand.
double asComputed(double value, cublasComputeType_t compute) {
  if (compute == CUBLAS_COMPUTE_32F_FAST_TF32)
    return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) & ~0x1fffU);
  if (compute != CUBLAS_COMPUTE_32F_FAST_16F && compute != CUBLAS_COMPUTE_32F_FAST_16BF)
    return value;
  const bool isHalf = compute == CUBLAS_COMPUTE_32F_FAST_16F;
  return roundScalar(isHalf ? ElementType::F16 : ElementType::BF16, Scalar::ofReal(value)).real();
}

double read(const std::byte* data, cudaDataType type, int64_t index) {
  const Scalar value = loadScalar(elementOf(type), data + index * bytesOf(type));
  return isFloat(elementOf(type)) ? value.real() : static_cast<double>(value.integer());
}

// Dense, and column-major unless `byRows`.
std::vector<double> readOperand(const Gemm& gemm, const Matrix& matrix, int64_t batch,
                                bool byRows) {
  const std::byte* data = batchOf(gemm, matrix, batch);
  std::vector<double> values(matrix.rows * matrix.columns);
  for (int64_t j = 0; j < matrix.columns; ++j) {
    for (int64_t i = 0; i < matrix.rows; ++i) {
      values[byRows ? i * matrix.columns + j : j * matrix.rows + i] =
          asComputed(read(data, matrix.type, j * matrix.pitch + i), gemm.compute);
    }
  }
  return values;
}

void multiply(const Gemm& gemm, int64_t batch, double alpha, double beta) {
  const std::vector<double> a = readOperand(gemm, gemm.a, batch, !gemm.transposesA);
  const std::vector<double> b = readOperand(gemm, gemm.b, batch, gemm.transposesB);
  // With an alpha of 0, cuBLAS doesn't read the operands, so their NaNs don't spread.
  const int64_t depth = alpha == 0 ? 0 : gemm.transposesA ? gemm.a.rows : gemm.a.columns;
  const std::byte* c = batchOf(gemm, gemm.c, batch);
  std::byte* d = batchOf(gemm, gemm.d, batch);
  const cudaDataType type = gemm.d.type;
  for (int64_t j = 0; j < gemm.d.columns; ++j) {
    for (int64_t i = 0; i < gemm.d.rows; ++i) {
      double sum = 0;
      for (int64_t k = 0; k < depth; ++k) sum += a[i * depth + k] * b[j * depth + k];
      // Sums that are too large for the compute type overflow before they are scaled.
      if (type != CUDA_R_64F && type != CUDA_R_32I) sum = static_cast<float>(sum);
      sum *= alpha;
      if (beta != 0) sum += beta * read(c, type, j * gemm.c.pitch + i);
      if (gemm.bias != nullptr) sum += read(static_cast<const std::byte*>(gemm.bias), type, i);
      // It turns NaN into 0.
      if (gemm.hasRelu && !(sum > 0)) sum = 0;
      const Scalar result =
          type == CUDA_R_32I ? Scalar::ofInteger(static_cast<int64_t>(sum)) : Scalar::ofReal(sum);
      storeScalar(elementOf(type), d + (j * gemm.d.pitch + i) * bytesOf(type), result);
    }
  }
}

}  // namespace

size_t bytesOf(cudaDataType type) { return mir::bytesOf(elementOf(type)); }

cudaDataType scaleTypeOf(cublasComputeType_t compute) {
  if (compute == CUBLAS_COMPUTE_32I) return CUDA_R_32I;
  return compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F;
}

cublasStatus_t validate(const Gemm& gemm) {
  const cudaDataType type = gemm.d.type;
  const bool isInteger = gemm.compute == CUBLAS_COMPUTE_32I;
  const cudaDataType operands = isInteger ? CUDA_R_8I : type;
  if (gemm.a.type != operands || gemm.b.type != operands || gemm.c.type != type ||
      isInteger != (type == CUDA_R_32I))
    return CUBLAS_STATUS_NOT_SUPPORTED;
  for (const Matrix& matrix : {gemm.a, gemm.b, gemm.c, gemm.d}) {
    if (matrix.pitch < std::max<int64_t>(matrix.rows, 1)) return CUBLAS_STATUS_INVALID_VALUE;
    if (matrix.batchStride < 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const auto shapeOf = [](const Matrix& matrix, bool transposes = false) {
    return transposes ? std::pair(matrix.columns, matrix.rows)
                      : std::pair(matrix.rows, matrix.columns);
  };
  const auto a = shapeOf(gemm.a, gemm.transposesA);
  const auto b = shapeOf(gemm.b, gemm.transposesB);
  if (a.second != b.first || shapeOf(gemm.d) != std::pair(a.first, b.second) ||
      shapeOf(gemm.c) != shapeOf(gemm.d))
    return CUBLAS_STATUS_INVALID_VALUE;
  const bool isFast =
      !isInteger && gemm.compute != CUBLAS_COMPUTE_32F && gemm.compute != CUBLAS_COMPUTE_64F;
  if ((type == CUDA_R_64F) != (gemm.compute == CUBLAS_COMPUTE_64F) ||
      (isFast && type != CUDA_R_32F) || gemm.batches > 65535)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t enqueueGemm(CUstream stream, const Gemm& gemm, const void* alpha, const void* beta,
                           void* workspace, size_t workspaceBytes) {
  if (const cublasStatus_t status = validate(gemm); status != CUBLAS_STATUS_SUCCESS) return status;
  if (!setting("NOT_SUPPORTED").empty()) return CUBLAS_STATUS_NOT_SUPPORTED;
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  const cudaDataType scaleType = scaleTypeOf(gemm.compute);
  const double scale = read(static_cast<const std::byte*>(alpha), scaleType, 0);
  const double kept = read(static_cast<const std::byte*>(beta), scaleType, 0);
  const auto run = [=] {
    // The real library may use all of its workspace, so we spoil both ends.
    const size_t spoilt = std::min<size_t>(workspaceBytes, 4096);
    std::fill_n(static_cast<uint8_t*>(workspace), spoilt, 0xff);
    std::fill_n(static_cast<uint8_t*>(workspace) + workspaceBytes - spoilt, spoilt, 0xff);
    for (int64_t batch = 0; batch < gemm.batches; ++batch) multiply(gemm, batch, scale, kept);
  };
  return enqueue(stream, {run}) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS
                                                : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace emulator
