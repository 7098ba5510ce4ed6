#pragma once

#include "mir/onnx/node.h"

/// The geometry of sliding windows over [batch, channel, spatial...].
namespace mir::onnx {

size_t spatialRank(Value x);
/// An attribute with `length` entries, each at least and by default `least`.
Extents spatialList(const Node& node, const char* name, size_t length, int64_t least);
inline Dim dilatedExtent(const Dim& kernel, int64_t dilation) {
  return (kernel - 1) * dilation + 1;
}

/// From the attributes strides, dilations, pads and auto_pad.
ops::Window readWindow(const Node& node, std::span<const Dim> input, std::span<const Dim> kernel);
/// How many whole windows fit along each axis.
Shape windowCounts(const ops::Window& window, std::span<const Dim> input,
                   std::span<const Dim> kernel);
/// For each spatial axis, where each tap lies in the padded input. They broadcast to
/// [kernel..., counts...].
std::vector<Value> tapPositions(Graph& graph, const ops::Window& window,
                                std::span<const Dim> kernel, std::span<const Dim> counts);
/// [batch, channel, kernel..., counts...]: every window of x, padded with `filler`.
Value unfoldWindows(Value x, const ops::Window& window, std::span<const Dim> kernel,
                    std::span<const Dim> counts, Value filler);

inline std::span<const Dim> spatialShape(Value x) {
  return std::span(x.shape()).last(spatialRank(x));
}

}  // namespace mir::onnx
