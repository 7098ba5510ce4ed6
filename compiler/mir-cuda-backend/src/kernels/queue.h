#pragma once

#include <map>
#include <mutex>

#include "codegen/arguments.h"
#include "codegen/source.h"
#include "kernels/grids.h"
#include "runtime/device.h"

namespace mir::cuda {

/// A kernel that is compiled when a binding first needs it.
class GeneratedKernel {
 public:
  explicit GeneratedKernel(Source source) : source_(std::move(source)) {}

  int width() const { return source_.width(); }
  CUfunction function(Gpu& gpu, Variant variant) const;

 private:
  Source source_;
  mutable std::mutex mutex_;
  mutable std::map<Variant, CUfunction> compiled_;
};

/// Records one step's launches. Scratch memory that a copy of a queue takes is free again when the
/// copy is gone.
class Queue {
 public:
  /// What a queue and its copies write to.
  struct Log {
    CudaDevice& device;
    std::byte* workspace;
    Addressing fastestAddressing;
    size_t workspaceBytes = 0;
    std::vector<Command> commands = {};
  };

  explicit Queue(Log& log) : log_(log) {}

  CudaDevice& device() const { return log_.device; }

  std::byte* scratch(size_t bytes);
  /// Gives memory to a view whose strides aren't negative.
  BoundView scratch(BoundView view);

  void launch(const GeneratedKernel& kernel, const Grid& grid, const Arguments& arguments) const;
  void call(LibraryCall call) const { log_.commands.emplace_back(std::move(call)); }
  /// Launches nothing, and returns false, unless cuDNN is there and takes the layer.
  bool tryCallDnn(const auto& layer) const {
    Dnn* dnn = device().dnn();
    const std::optional<Dnn::Offer> offer = dnn != nullptr ? dnn->offer(layer) : std::nullopt;
    if (offer) call(offer->callWith(Queue(*this).scratch(offer->workspaceBytes)));
    return offer.has_value();
  }

 private:
  Log& log_;
  size_t used_ = 0;
};

}  // namespace mir::cuda
