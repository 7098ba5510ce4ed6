// The device, its context, and what the tests ask of the stand-in itself.

#include <cstdio>
#include <cstdlib>
#include <map>

#include "emulator.h"

namespace emulator {
namespace {

std::recursive_mutex mutex;
thread_local int contextDepth = 0;

int64_t& callCount(std::string_view name) {
  static auto& counts = *new std::map<std::string, int64_t, std::less<>>;
  const auto known = counts.find(name);
  return known != counts.end() ? known->second : counts[std::string(name)];
}

}  // namespace

void fault(const std::string& message) {
  std::fprintf(stderr, "emulated CUDA: %s\n", message.c_str());
  std::abort();
}

Call::Call(const char* name) : lock_(mutex) { ++callCount(name); }

std::string setting(const std::string& name) {
  const char* value = std::getenv(("MIR_EMULATED_CUDA_" + name).c_str());
  return value != nullptr ? value : "";
}

void addToCount(const char* name, int64_t amount) { callCount(name) += amount; }

bool hasContext() { return contextDepth > 0; }

}  // namespace emulator

using emulator::contextDepth;

/// How often an entry point has been called. Its presence tells the stand-in from a real driver.
extern "C" int64_t emulatedCallCount(const char* name) {
  const emulator::Call call;
  return emulator::callCount(name);
}

CUresult cuInit(unsigned /*flags*/) {
  return emulator::setting("NO_GPU").empty() ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuDriverGetVersion(int* driverVersion) {
  const std::string version = emulator::setting("DRIVER_VERSION");
  *driverVersion = version.empty() ? 13000 : std::stoi(version);
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** pStr) {
  static const std::map<CUresult, const char*> kTexts = {
      {CUDA_ERROR_INVALID_VALUE, "invalid argument"},
      {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
      {CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"},
      {CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"},
      {CUDA_ERROR_INVALID_CONTEXT, "invalid device context"},
      {CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"},
      {CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"},
      {CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the capture was spoilt by an earlier error"},
  };
  const auto text = kTexts.find(error);
  *pStr = text != kTexts.end() ? text->second : nullptr;
  return *pStr != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int* count) {
  *count = 1;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice /*dev*/) {
  const std::string given = emulator::setting("ARCHITECTURE");
  const int architecture = given.empty() ? 90 : std::stoi(given);
  if (attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) {
    *pi = architecture / 10;
  } else if (attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) {
    *pi = architecture % 10;
  } else {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* pctx, CUdevice /*dev*/) {
  *pctx = reinterpret_cast<CUcontext>(&emulator::mutex);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*dev*/) { return CUDA_SUCCESS; }

CUresult cuCtxPushCurrent(CUcontext ctx) {
  if (ctx == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  ++contextDepth;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* /*pctx*/) {
  if (contextDepth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  --contextDepth;
  return CUDA_SUCCESS;
}
