#pragma once

#include <memory>
#include <string>

#include "mir/backend.h"

namespace mir {

struct CpuOptions {
  enum class Precision : uint8_t {
    Full,  ///< The model's own types.
    BF16,  ///< float32 products with constant weights are done in bfloat16, and summed in float32.
  };

  /// 0 uses every CPU that the process may run on.
  int threads = 0;
  /// The most that kernels may use: "avx512", "avx2" or "portable". If it is empty, the variable
  /// MIR_CPU_ISA sets the cap, and without that there is none.
  std::string instructionSet = {};
  Precision precision = Precision::Full;
};

/// Programs compiled by one backend share its threads. While one run has them, another runs on its
/// caller's thread alone.
std::shared_ptr<const Backend> createCpuBackend(const CpuOptions& options = {});

}  // namespace mir
