#pragma once

#include <cuda.h>

#include <cstddef>
#include <memory>
#include <type_traits>

#include "runtime/shared_library.h"

namespace mir::cuda {

struct Driver {
  // The headers of CUDA 13 declare only a later version, which the drivers of CUDA 12 may lack.
  using GetCaptureInfo = CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                                  const CUgraphNode**, size_t*);

  SharedLibrary library = {"the NVIDIA driver", {"libcuda.so.1"}};
  MIR_IMPORT(cuInit);
  MIR_IMPORT(cuDriverGetVersion);
  MIR_IMPORT(cuGetErrorString);
  MIR_IMPORT(cuDeviceGetCount);
  MIR_IMPORT(cuDeviceGet);
  MIR_IMPORT(cuDeviceGetAttribute);
  MIR_IMPORT(cuDevicePrimaryCtxRetain);
  MIR_IMPORT(cuDevicePrimaryCtxRelease);
  MIR_IMPORT(cuCtxPushCurrent);
  MIR_IMPORT(cuCtxPopCurrent);
  MIR_IMPORT(cuMemGetInfo);
  MIR_IMPORT(cuMemAlloc);
  MIR_IMPORT(cuMemFree);
  MIR_IMPORT(cuMemHostAlloc);
  MIR_IMPORT(cuMemHostGetDevicePointer);
  MIR_IMPORT(cuMemFreeHost);
  MIR_IMPORT(cuMemcpyHtoDAsync);
  MIR_IMPORT(cuMemcpyDtoHAsync);
  MIR_IMPORT(cuMemcpy2DAsync);
  MIR_IMPORT(cuStreamCreate);
  MIR_IMPORT(cuStreamDestroy);
  MIR_IMPORT(cuStreamSynchronize);
  MIR_IMPORT(cuStreamBeginCapture);
  MIR_IMPORT_AS(cuStreamGetCaptureInfo_v2, GetCaptureInfo);
  MIR_IMPORT(cuStreamEndCapture);
  MIR_IMPORT(cuGraphInstantiateWithFlags);
  MIR_IMPORT(cuGraphExecKernelNodeSetParams);
  MIR_IMPORT(cuGraphLaunch);
  MIR_IMPORT(cuGraphDestroy);
  MIR_IMPORT(cuGraphExecDestroy);
  MIR_IMPORT(cuModuleLoadData);
  MIR_IMPORT(cuModuleGetFunction);
  MIR_IMPORT(cuModuleUnload);
  MIR_IMPORT(cuLaunchKernelEx);
};

/// Loads it on first use, and throws if it is missing.
const Driver& driver();

inline constexpr int kVersionsPerMajor = 1000;
/// The latest CUDA that the driver runs, such as 12080 for 12.8.
int driverVersion();

/// Throws unless `status` is a success. `doing` follows "CUDA failed to".
void check(CUresult status, const char* doing);
/// For destructors, which can't throw: prints the failure instead.
void checkRelease(CUresult status, const char* doing);

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, void (*)(Handle)>;

Owned<CUstream> createStream(CUstream_flags flags);

inline CUdeviceptr addressOf(const void* data) { return reinterpret_cast<CUdeviceptr>(data); }

}  // namespace mir::cuda
