#pragma once

#include <memory>
#include <optional>

#include "mir/backend.h"
#include "runtime/commands.h"
#include "runtime/gpu.h"

namespace mir::cuda {

/// A convolution without an epilogue. The views have at least two spatial axes.
struct DnnConvolution {
  BoundView result, input, filters;
  Extents strides, dilations, padsBefore, padsAfter;
};

/// Attention without a mask. The views are [batch, head, position, feature], and the keys and
/// values may have fewer heads.
struct DnnAttention {
  BoundView result, queries, keys, values;
  double scale;
};

/// cuDNN, for one Context.
class Dnn {
 public:
  /// A call that is ready but for its workspace.
  struct Offer {
    size_t workspaceBytes;
    std::function<LibraryCall(std::byte* workspace)> callWith;
  };

  /// Null if cuDNN can't be loaded or can't start, or this build lacks its headers.
  static std::unique_ptr<Dnn> open(const Gpu& gpu);
  virtual ~Dnn() = default;

  /// Nothing unless it has an engine that is deterministic, and as exact as the precision asks.
  virtual std::optional<Offer> offer(const DnnConvolution& layer) = 0;
  virtual std::optional<Offer> offer(const DnnAttention& layer) = 0;
};

}  // namespace mir::cuda
