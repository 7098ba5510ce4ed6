#include "runtime/gpu.h"

#include "mir/support/format.h"
#include "runtime/cublas.h"
#include "runtime/nvrtc.h"

namespace mir::cuda {
namespace {

constexpr int kOldestArchitecture = 75;
constexpr int kFirstDriverToCaptureEarlyStarts = 12030;

int architectureOf(CUdevice device) {
  const auto attribute = [&](CUdevice_attribute name) {
    int value = 0;
    check(driver().cuDeviceGetAttribute(&value, name, device), "identify the GPU");
    return value;
  };
  const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  return 10 * major + minor;
}

}  // namespace

Gpu::Gpu(const CudaOptions& options) : options_(options) {
  const Driver& api = driver();
  check(api.cuInit(0), "start");
  int count = 0;
  check(api.cuDeviceGetCount(&count), "count the GPUs");
  if (options.device < 0 || options.device >= count)
    fail("there is no GPU {}; CUDA sees {}", options.device, count);
  check(api.cuDeviceGet(&device_, options.device), "open the GPU");
  architecture_ = architectureOf(device_);
  if (architecture_ < kOldestArchitecture) {
    fail("the cuda backend needs a GPU of sm_{} or later, and this is sm_{}", kOldestArchitecture,
         architecture_);
  }
  startsKernelsEarly_ =
      architecture_ >= kHopper && driverVersion() >= kFirstDriverToCaptureEarlyStarts;
  loadNvrtc();
  cublas();
  check(api.cuDevicePrimaryCtxRetain(&context_, device_), "create a context");
}

Gpu::~Gpu() {
  {
    const Scope scope(*this);
    for (const auto& [source, module] : modules_) {
      if (module.handle != nullptr)
        checkRelease(driver().cuModuleUnload(module.handle), "unload a kernel");
    }
  }
  checkRelease(driver().cuDevicePrimaryCtxRelease(device_), "release its context");
}

void Gpu::keepContextForEver() const {
  CUcontext same = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&same, device_), "keep its context");
}

Gpu::Scope::Scope(const Gpu& gpu) : status_(driver().cuCtxPushCurrent(gpu.context_)) {
  checkRelease(status_, "enter its context");
}

Gpu::Scope::~Scope() {
  CUcontext left = nullptr;
  if (status_ == CUDA_SUCCESS) checkRelease(driver().cuCtxPopCurrent(&left), "leave its context");
}

CUfunction Gpu::load(const std::string& source) {
  const std::scoped_lock lock(mutex_);
  Module& module = modules_[source];
  if (module.function != nullptr) return module.function;
  const Scope scope(*this);
  if (module.handle == nullptr) {
    check(driver().cuModuleLoadData(&module.handle, compileKernel(source, architecture_).data()),
          "load a kernel");
  }
  check(driver().cuModuleGetFunction(&module.function, module.handle, "entry"), "find a kernel");
  return module.function;
}

}  // namespace mir::cuda
