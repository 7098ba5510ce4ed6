#include "runtime/driver.h"

#include "mir/support/format.h"

namespace mir::cuda {
namespace {

std::string describe(CUresult status, const char* doing) {
  const char* text = nullptr;
  if (driver().cuGetErrorString(status, &text) != CUDA_SUCCESS) text = "unknown error";
  return fmt::format("CUDA failed to {}: {} (error {})", doing, text, static_cast<int>(status));
}

}  // namespace

const Driver& driver() {
  // It is never destroyed, because static objects of the caller may hold device memory.
  static const Driver* const loaded = new Driver;
  return *loaded;
}

void check(CUresult status, const char* doing) {
  if (status != CUDA_SUCCESS) throw Error(describe(status, doing));
}

void checkRelease(CUresult status, const char* doing) {
  // At exit the driver may have shut down first, and released everything itself.
  if (status != CUDA_SUCCESS && status != CUDA_ERROR_DEINITIALIZED)
    std::fprintf(stderr, "warning: %s\n", describe(status, doing).c_str());
}

}  // namespace mir::cuda
