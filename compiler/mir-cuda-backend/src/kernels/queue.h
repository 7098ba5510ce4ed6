#pragma once

#include <atomic>

#include "codegen/arguments.h"
#include "codegen/source.h"
#include "runtime/device.h"

namespace mir::cuda {

/// kMostThreads of device/platform.cuh.
inline constexpr int kBlockThreads = 256;

struct Grid {
  int64_t blocks;
  int threadsX = kBlockThreads;
  int threadsY = 1;
  int blocksY = 1;

  /// One thread for each pack.
  static Grid overPacks(const Rows& rows);
  /// For device/rows.cuh. A row with gaps is left to few threads, so that neighbouring threads
  /// read neighbouring rows.
  static Grid overRows(const Rows& rows);
};

/// A kernel that is compiled when a binding first needs it.
class GeneratedKernel {
 public:
  explicit GeneratedKernel(Source source) : source_(std::move(source)) {}

  int width() const { return source_.width(); }
  CUfunction function(Gpu& gpu) const;

 private:
  Source source_;
  mutable std::atomic<CUfunction> function_ = nullptr;
};

/// Takes one step's launches. When a shape is bound, each step is rehearsed: its code runs, but
/// launches nothing. That measures its scratch memory, compiles its kernels and chooses its cuBLAS
/// algorithms, and so leaves none of these to a run.
///
/// Scratch memory that a copy of a queue takes is free again when the copy is gone.
class Queue {
 public:
  Queue(CudaDevice& device, std::byte* workspace, size_t* rehearsedBytes)
      : device_(device), workspace_(workspace), rehearsedBytes_(rehearsedBytes) {}

  CudaDevice& device() const { return device_; }
  bool isRehearsal() const { return rehearsedBytes_ != nullptr; }

  std::byte* scratch(size_t bytes);
  /// Gives memory to a view whose strides aren't negative.
  BoundView scratch(BoundView view);

  void launch(const GeneratedKernel& kernel, const Grid& grid, const Arguments& arguments) const;

 private:
  CudaDevice& device_;
  std::byte* workspace_;
  size_t* rehearsedBytes_;
  size_t used_ = 0;
};

/// A step of the plan, written once for rehearsals and runs.
class QueuedKernel : public Kernel {
 public:
  explicit QueuedKernel(const Step& step) : step_(step) {}

  /// Rehearses the step.
  std::unique_ptr<BoundKernel> bind(const Launch& launch) const final;
  /// For a caller that doesn't bind, such as another backend's kernel around this one.
  size_t workspaceBytes(const Launch& launch) const final { return bind(launch)->workspaceBytes(); }
  void run(const Launch& launch) const final;

 protected:
  const Step& step() const { return step_; }

 private:
  class Rehearsed;

  virtual void enqueue(Queue queue, const Launch& launch) const = 0;

  const Step& step_;
};

}  // namespace mir::cuda
