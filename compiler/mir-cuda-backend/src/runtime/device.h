#pragma once

#include <memory>
#include <optional>

#include "mir/backend.h"
#include "runtime/blas.h"
#include "runtime/gpu.h"
#include "runtime/graph_cache.h"

namespace mir::cuda {

/// The first index of a run that was out of range. device/indices.cuh has its twin.
struct Fault {
  const Operation* operation;
  int64_t index;
  int64_t extent;
};

/// One Context's stream, and all that goes with it.
class CudaDevice : public Device {
 public:
  explicit CudaDevice(std::shared_ptr<Gpu> gpu);
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override;

  bool sharesHostMemory() const override { return false; }
  std::shared_ptr<std::byte> allocate(size_t bytes) override;
  void upload(std::byte* to, const std::byte* from, size_t bytes) override;
  void download(std::byte* to, const std::byte* from, size_t bytes) override;
  void execute(std::span<const int64_t> signature, const std::function<void()>& launchAll) override;
  void finish() override;
  bool wantsSeparateBuffers() const override { return separatesBuffers_; }

  Gpu& gpu() const { return *gpu_; }
  CUstream stream() const { return stream_; }
  /// The most scratch memory that a step takes for a temporary which it can make in slices.
  int64_t sliceBytes() const { return sliceBytes_; }
  /// Loads cuBLAS on first use, so that a model with no product doesn't need it.
  Blas& blas();
  /// Where kernels find the Fault.
  CUdeviceptr faultAddress() const { return faultAddress_; }

 private:
  /// Page-locked host memory, which the GPU reaches without the host waiting for it.
  struct Pinned {
    Fault fault;
    std::array<std::byte, size_t{1} << 20> uploads;
  };

  void wait();
  void release();

  std::shared_ptr<Gpu> gpu_;
  bool separatesBuffers_;
  int64_t sliceBytes_;
  CUstream stream_ = nullptr;
  Pinned* pinned_ = nullptr;
  CUdeviceptr faultAddress_ = 0;
  size_t uploadsInUse_ = 0;
  std::optional<Blas> blas_;
  std::optional<GraphCache> graphs_;
};

}  // namespace mir::cuda
