// Convolution and pooling.

#include <algorithm>

#include "converters/converters.h"

namespace mir::onnx {
namespace {

size_t spatialRank(Value x) {
  if (x.rank() < 3) fail("the input {} has no spatial axis", x.type().toString());
  return x.rank() - 2;
}

Extents spatialList(const Node& node, const char* name, size_t length, int64_t least) {
  Extents values = node.integers(name, Extents(length, least));
  if (values.size() != length || *std::min_element(values.begin(), values.end()) < least) {
    fail("{} is {}, but needs {} entries of at least {}", name, listOf(values), length, least);
  }
  return values;
}

Dim spanOf(const Dim& kernel, int64_t dilation) { return (kernel - 1) * dilation + 1; }

ops::Window readWindow(const Node& node, Value x, std::span<const Dim> kernel) {
  const size_t rank = spatialRank(x);
  if (kernel.size() != rank)
    fail("a kernel of {} doesn't suit the input {}", toString(kernel), x.type().toString());
  ops::Window window = {
      spatialList(node, "strides", rank, 1), spatialList(node, "dilations", rank, 1), {}, {}};
  const Extents pads = spatialList(node, "pads", 2 * rank, 0);
  const std::string mode = node.text("auto_pad", "NOTSET");
  for (size_t i = 0; i < rank; ++i) {
    Dim before = mode == "VALID" ? 0 : pads[i];
    Dim after = mode == "VALID" ? 0 : pads[i + rank];
    if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
      const Dim& extent = x.shape()[i + 2];
      const Dim reach = (ceilDiv(extent, window.strides[i]) - 1) * window.strides[i] +
                        spanOf(kernel[i], window.dilations[i]);
      const Dim total = max(reach - extent, 0);
      before = mode == "SAME_UPPER" ? floorDiv(total, 2) : ceilDiv(total, 2);
      after = total - before;
    } else if (mode != "NOTSET" && mode != "VALID" && !mode.empty()) {
      fail("auto_pad {} is unknown", quote(mode));
    }
    window.padsBefore.push_back(before);
    window.padsAfter.push_back(after);
  }
  return window;
}

Value lowerConv(const Node& node) {
  const Value x = node.input(0);
  const Value weights = inputOfRank(node, 1, x.rank());
  const ops::Window window = readWindow(node, x, std::span(weights.shape()).last(spatialRank(x)));
  const Value y = node.graph().add(ops::Conv{window, node.integer("group", 1)}, {x, weights});
  return node.has(2) ? y + fitting(alongAxis(node.input(2), 1, y.rank()), y.shape()) : y;
}

Value lowerFusedConv(const Node& node) {
  const Value y = node.has(3) ? lowerConv(node) + node.input(3) : lowerConv(node);
  if (!node.hasAttribute("activation")) return y;
  return namedActivation(node.text("activation"), y,
                         node.numbers("activation_params", std::vector<double>()));
}

Value pool(const Node& node, ops::Pooling kind, Value x) {
  const Extents kernel = node.integers("kernel_shape");
  ops::Pool op = {kind, kernel, readWindow(node, x, Shape(kernel.begin(), kernel.end())), {}};
  const bool roundsUp = node.flag("ceil_mode") && node.text("auto_pad", "NOTSET") == "NOTSET";
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t stride = op.window.strides[i];
    const Dim throughInput = x.shape()[i + 2] + op.window.padsBefore[i];
    const Dim room =
        throughInput + op.window.padsAfter[i] - spanOf(kernel[i], op.window.dilations[i]);
    Dim extent = (roundsUp ? ceilDiv(room, stride) : floorDiv(room, stride)) + 1;
    // A window may overhang the end, but not start in the padding.
    if (roundsUp) extent = extent - isLess(throughInput - 1, (extent - 1) * stride);
    op.extents.push_back(extent);
  }
  return node.graph().add(op, {x});
}

Value lowerAveragePool(const Node& node) {
  return pool(node, node.flag("count_include_pad") ? ops::Pooling::PaddedMean : ops::Pooling::Mean,
              node.input(0));
}

}  // namespace

std::vector<Converter> windowConverters() {
  return {
      {"Conv", 1, lowerConv},
      {"FusedConv", 1, lowerFusedConv, kMicrosoft},
      {"MaxPool", 1, [](const Node& n) { return pool(n, ops::Pooling::Max, n.input(0)); }},
      {"AveragePool", 1, lowerAveragePool},
  };
}

}  // namespace mir::onnx
