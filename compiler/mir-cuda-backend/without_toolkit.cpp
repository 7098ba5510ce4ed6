#include "mir/cuda_backend.h"
#include "mir/error.h"

namespace mir {

std::shared_ptr<const Backend> createCudaBackend(const CudaOptions& /*options*/) {
  throw Error(
      "this build has no CUDA backend; install CUDA Toolkit 12 or later, and build again with "
      "MIR_WITH_CUDA on");
}

}  // namespace mir
