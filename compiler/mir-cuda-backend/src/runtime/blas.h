#pragma once

#include <cstddef>
#include <memory>

#include "mir/element_type.h"
#include "runtime/gpu.h"

namespace mir::cuda {

/// result = relu(scale * a @ b + addend + bias) in cuBLAS's terms: column-major, with one batch
/// axis, and every size within an int.
struct Gemm {
  struct Matrix {
    std::byte* data = nullptr;
    bool isTransposed = false;
    int64_t pitch = 0;
    int64_t batchStride = 0;
  };

  ElementType element = ElementType::F32;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  int64_t batches = 1;
  double scale = 1;
  Matrix a, b, result;

  Matrix addend;              ///< If it has data.
  std::byte* bias = nullptr;  ///< One value for each row.
  bool hasRelu = false;
};

/// cuBLASLt and plain cuBLAS on one stream.
class Blas {
 public:
  Blas(const Gpu& gpu, CUstream stream);
  ~Blas();

  /// What each product below needs as `workspace`.
  size_t workspaceBytes() const;

  /// Whether cuBLASLt has an algorithm for it. The answer is kept.
  bool offers(const Gemm& gemm);
  void multiplyFused(const Gemm& gemm, std::byte* workspace);

  /// Must precede the plain products, which have no addend, bias or ReLU.
  void preparePlain();
  void multiplyPlain(const Gemm& gemm, std::byte* workspace);
  /// Each matrix's `data` is an array of pointers on the device, all aligned to 16 bytes.
  void multiplyPointerArrays(const Gemm& gemm, std::byte* workspace);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mir::cuda
