#pragma once

#include <memory>
#include <optional>

#include "mir/backend.h"
#include "runtime/blas.h"
#include "runtime/dnn.h"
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
  void copyRows(const RowCopy& rows) override;
  void execute(std::span<const int64_t> signature, const std::function<void()>& launchAll) override;
  void finish() override;
  bool wantsSeparateBuffers() const override { return separatesBuffers_; }

  Gpu& gpu() const { return *gpu_; }
  CUstream stream() const { return stream_; }
  /// The most scratch memory that a step takes for a temporary which it can make in slices.
  int64_t sliceBytes() const { return sliceBytes_; }
  Blas& blas();
  /// Null without cuDNN.
  Dnn* dnn();
  /// Where kernels find the Fault.
  CUdeviceptr faultAddress() const { return faultAddress_; }

  static constexpr int64_t kCounters = 1024;
  /// So many u32s, through which the blocks of a kernel find which is last. It must leave them 0.
  std::byte* counters();

  /// Launches what `record` gives, now or as part of the graph of this run.
  void submit(const std::function<std::shared_ptr<const Recording>()>& record);
  /// Rises with each LateRefusal, which outdates all recordings.
  uint64_t refusals() const { return refusals_; }

 private:
  /// Page-locked host memory, which the GPU reaches without the host waiting for it.
  struct Pinned {
    Fault fault;
    std::array<std::byte, size_t{1} << 20> uploads;
  };

  void executeThroughGraph(std::span<const int64_t> signature,
                           const std::function<void()>& launchAll);
  void repeatWhileRefused(const auto& attempt);
  void launchPending();
  void wait();
  void release();

  std::shared_ptr<Gpu> gpu_;
  bool separatesBuffers_;
  int64_t sliceBytes_;
  bool usesDnn_;
  Owned<CUstream> ownStream_ = {nullptr, nullptr};
  CUstream stream_ = nullptr;
  Pinned* pinned_ = nullptr;
  CUdeviceptr faultAddress_ = 0;
  size_t uploadsInUse_ = 0;
  std::optional<Blas> blas_;
  std::optional<std::unique_ptr<Dnn>> dnn_;
  std::shared_ptr<std::byte> counters_;
  std::optional<GraphCache> graphs_;
  /// The steps so far of a run that may become a graph.
  std::optional<Recordings> pending_;
  uint64_t refusals_ = 0;
};

}  // namespace mir::cuda
