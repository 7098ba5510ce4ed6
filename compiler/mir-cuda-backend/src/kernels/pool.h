#pragma once

#include "kernels/queue.h"

namespace mir::cuda {

/// A convolution's unfolded input has a batch, a channel, and two axes for each of these.
inline constexpr size_t kMostSpatialAxes = (kMaxRank - 2) / 2;

/// Adds the views of device/window.cuh that count coordinates: the i-th moves by `steps[i]` along
/// axis `first + i`.
void addCoordinates(Views& views, int first, std::span<const int64_t> steps);

/// Adds a Spatial of device/window.cuh for each spatial axis of `x`. The windows start at
/// position `firstLine` of the result's first spatial axis.
void addSpatialAxes(Arguments& arguments, const BoundView& x, const ops::Window& window,
                    const Bindings& bindings, int64_t firstLine = 0);

class PoolPass {
 public:
  PoolPass(ops::Pooling kind, ElementType element, const ops::Window& window);

  /// `windows` are the views of device/pool.cuh. An empty `kernel` is a single tap.
  void enqueue(const Queue& queue, const Views& windows, std::span<const int64_t> kernel,
               const BoundView& x, const Bindings& bindings, int64_t firstLine = 0) const;

 private:
  const ops::Window& window_;
  GeneratedKernel kernel_;
};

}  // namespace mir::cuda
