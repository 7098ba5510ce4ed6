#pragma once

#include <cuda.h>

#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "module_abi.h"

namespace emulator {

/// Reports a fault that a GPU might let pass, and aborts.
[[noreturn]] void fault(const std::string& message);

/// Held by each entry point. It serialises them, and counts calls by name for the tests.
class Call {
 public:
  explicit Call(const char* name = __builtin_FUNCTION());

 private:
  std::scoped_lock<std::recursive_mutex> lock_;
};

/// The value of MIR_EMULATED_CUDA_`name`, or "".
std::string setting(const std::string& name);

bool hasContext();
/// Adds to a count that tests read as they read those of calls.
void addToCount(const char* name, int64_t amount);

// memory.cpp

/// Makes all device memory accessible while it lives, and then checks the canaries.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

// streams.cpp

struct Work {
  std::function<void()> run;
  bool isKernel = true;  ///< A copy opens its one allocation itself.
};

/// Nothing runs until something waits for the stream, so a missing wait shows.
CUresult enqueue(CUstream handle, Work work);
void finishAllStreams();
/// As cuCtxSynchronize does, it also spoils each capture that is under way, on any thread.
void synchroniseDevice();
bool isCapturing();

// modules.cpp

/// Nothing if the launch is beyond CUDA's limits.
std::optional<Work> kernelWork(const CUDA_KERNEL_NODE_PARAMS& launch);

// scheduler.cpp

void runGrid(Module& module, Dim3 grid, Dim3 block, const void* arguments);

}  // namespace emulator
