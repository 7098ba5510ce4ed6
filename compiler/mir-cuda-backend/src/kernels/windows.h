#pragma once

#include "kernels/queue.h"

/// What the kernels of device/window.cuh share.
namespace mir::cuda {

/// Each takes a view of a layout.
inline constexpr size_t kMostSpatialAxes = 5;

bool hasSymbolicPadding(const ops::Window& window);

/// Adds the views that count coordinates: the i-th moves by `steps[i]` along axis `first + i`.
void addCoordinates(Views& views, int first, std::span<const int64_t> steps);

/// A window as it slides over `x`.
struct Sliding {
  const ops::Window& window;
  const Bindings& bindings;
  const BoundView& x;
  /// [out, in, taps...]. A pooling has only the shape.
  BoundView filters;
  /// The windows start at this position of the result's first spatial axis.
  int64_t firstLine = 0;
};

/// A kernel in two forms: one takes packs of channels, and the other any layout.
class WindowKernel {
 public:
  /// `sourceOf` is given the width.
  WindowKernel(ElementType element, const auto& sourceOf)
      : packed_(sourceOf(Source::widthFor(element))), single_(sourceOf(1)) {}

  /// Adds the layout and the Spatial axes, and returns what to launch on which grid.
  std::pair<const GeneratedKernel&, Grid> prepare(Arguments& arguments, const Views& views,
                                                  int channelAxis, const Sliding& sliding) const;

 private:
  GeneratedKernel packed_;
  GeneratedKernel single_;
};

}  // namespace mir::cuda
