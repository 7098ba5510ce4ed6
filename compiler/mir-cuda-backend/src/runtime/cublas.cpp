#include "runtime/cublas.h"

#include "mir/support/format.h"

namespace mir::cuda {
namespace {

std::string describe(cublasStatus_t status, const char* doing) {
  return fmt::format("cuBLAS failed to {}: {}", doing,
                     status == CUBLAS_STATUS_ALLOC_FAILED
                         ? "the GPU is out of memory"
                         : cublasLt().cublasLtGetStatusString(status));
}

}  // namespace

const CublasLt& cublasLt() {
  static const CublasLt* const loaded = new CublasLt;
  return *loaded;
}

const Cublas& cublas() {
  // It needs cuBLASLt, whose folder the loader may not know.
  cublasLt();
  static const Cublas* const loaded = new Cublas;
  return *loaded;
}

void check(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) throw Error(describe(status, doing));
}

void checkRelease(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS)
    std::fprintf(stderr, "warning: %s\n", describe(status, doing).c_str());
}

}  // namespace mir::cuda
