#pragma once

#include <cstddef>
#include <memory>
#include <optional>

#include "mir/element_type.h"
#include "runtime/commands.h"
#include "runtime/gpu.h"

namespace mir::cuda {

/// result = scale * a @ b + addend + bias in cuBLAS's terms: column-major, with one batch
/// axis, and every size within an int. Operands of i8 give a result of i32.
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
};

/// cuBLASLt and plain cuBLAS, for one Context, which the calls that it makes must not outlive.
class Blas {
 public:
  explicit Blas(const Gpu& gpu);
  ~Blas();

  /// What each product below needs as `workspace`.
  size_t workspaceBytes() const;

  /// Nothing unless cuBLASLt has an algorithm for it.
  std::optional<LibraryCall> fused(const Gemm& gemm, std::byte* workspace);

  enum class Batches : uint8_t {
    Strided,
    Listed,  ///< Each matrix's `data` is a list of addresses. It and they are aligned to 16 bytes.
  };
  /// For floats, with no addend or bias. Nothing if cuBLAS has refused it before.
  std::optional<LibraryCall> plain(const Gemm& gemm, Batches batches, std::byte* workspace);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace mir::cuda
