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

int driverVersion() {
  int version = 0;
  check(driver().cuDriverGetVersion(&version), "tell its version");
  return version;
}

Owned<CUstream> createStream(CUstream_flags flags) {
  CUstream stream = nullptr;
  check(driver().cuStreamCreate(&stream, flags), "create a stream");
  return {stream,
          [](CUstream old) { checkRelease(driver().cuStreamDestroy(old), "destroy a stream"); }};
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
