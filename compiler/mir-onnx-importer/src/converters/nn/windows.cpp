
#include "converters/nn/windows.h"

#include <algorithm>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"

namespace mir::onnx {

size_t spatialRank(Value x) {
  if (x.rank() < 3) fail("the input {} has no spatial axis", x.type().toString());
  return x.rank() - 2;
}

Extents spatialList(const Node& node, const char* name, size_t length, int64_t least) {
  Extents values = node.integers(name, Extents(length, least));
  if (values.size() != length || length == 0 ||
      *std::min_element(values.begin(), values.end()) < least) {
    fail("{} is {}, but needs {} entries of at least {}", name, listOf(values), length, least);
  }
  return values;
}

ops::Window readWindow(const Node& node, std::span<const Dim> input, std::span<const Dim> kernel) {
  const size_t rank = input.size();
  if (kernel.size() != rank)
    fail("a kernel of {} doesn't suit the input {}", toString(kernel), toString(input));
  ops::Window window = {.strides = spatialList(node, "strides", rank, 1),
                        .dilations = spatialList(node, "dilations", rank, 1)};
  const Extents pads = spatialList(node, "pads", 2 * rank, 0);
  const std::string mode = node.text("auto_pad", "NOTSET");
  for (size_t i = 0; i < rank; ++i) {
    Dim before = mode == "VALID" ? 0 : pads[i];
    Dim after = mode == "VALID" ? 0 : pads[i + rank];
    if (mode == "SAME_UPPER" || mode == "SAME_LOWER") {
      const Dim& extent = input[i];
      const Dim reach = (ceilDiv(extent, window.strides[i]) - 1) * window.strides[i] +
                        dilatedExtent(kernel[i], window.dilations[i]);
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

Shape windowCounts(const ops::Window& window, std::span<const Dim> input,
                   std::span<const Dim> kernel) {
  Shape counts;
  for (size_t i = 0; i < input.size(); ++i) {
    const Dim padded = input[i] + window.padsBefore[i] + window.padsAfter[i];
    counts.push_back(
        floorDiv(padded - dilatedExtent(kernel[i], window.dilations[i]), window.strides[i]) + 1);
  }
  return counts;
}

std::vector<Value> tapPositions(Graph& graph, const ops::Window& window,
                                std::span<const Dim> kernel, std::span<const Dim> counts) {
  const Shape shape = concatShapes({kernel.begin(), kernel.end()}, counts);
  std::vector<Value> positions;
  for (int64_t i = 0; i < std::ssize(kernel); ++i) {
    const Value taps = positionsAlong(graph, shape, i) * dimValue(graph, window.dilations[i]);
    const Value starts =
        positionsAlong(graph, shape, std::ssize(kernel) + i) * dimValue(graph, window.strides[i]);
    positions.push_back(taps + starts);
  }
  return positions;
}

Value unfoldWindows(Value x, const ops::Window& window, std::span<const Dim> kernel,
                    std::span<const Dim> counts, Value filler) {
  for (int64_t i = 0; i < std::ssize(kernel); ++i) {
    const Dim reach =
        (counts[i] - 1) * window.strides[i] + dilatedExtent(kernel[i], window.dilations[i]);
    const Dim after = max(reach - window.padsBefore[i] - x.extent(i + 2), 0);
    x = padWithConstant(x, i + 2, window.padsBefore[i], after, filler);
  }
  return gather(x, tapPositions(x.graph(), window, kernel, counts), 2);
}

}  // namespace mir::onnx
