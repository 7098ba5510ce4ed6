#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "mir/cuda_backend.h"
#include "runtime/driver.h"

namespace mir::cuda {

inline constexpr int kAmpere = 80;
inline constexpr int kHopper = 90;

/// One GPU's context and loaded kernels, which all the programs and threads of a backend share.
class Gpu {
 public:
  explicit Gpu(const CudaOptions& options);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  /// Makes the context current on this thread, and then puts the caller's back. If that fails, so
  /// does each call that needs the context.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    CUresult status_;
  };

  CudaOptions::Precision precision() const { return options_.precision; }
  /// The caller's, or null.
  CUstream stream() const { return static_cast<CUstream>(options_.stream); }
  CUdevice device() const { return device_; }
  /// For what is never released, and belongs to the context.
  void keepContextForEver() const;
  /// Whether a kernel may start while the one before it ends, in a graph too.
  bool startsKernelsEarly() const { return startsKernelsEarly_; }
  /// Such as 90 for an H100.
  int architecture() const { return architecture_; }

  /// The kernel `entry` of `source`, compiled and loaded on first use.
  CUfunction load(const std::string& source);

 private:
  struct Module {
    CUmodule handle = nullptr;
    CUfunction function = nullptr;
  };

  CudaOptions options_;
  CUdevice device_ = 0;
  int architecture_ = 0;
  bool startsKernelsEarly_ = false;
  CUcontext context_ = nullptr;
  std::mutex mutex_;
  std::unordered_map<std::string, Module> modules_;
};

}  // namespace mir::cuda
