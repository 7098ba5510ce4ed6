// Image operators that ONNX retired with opset 10, and that converters from Core ML and Caffe
// wrote.

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"

namespace mir::onnx {
namespace {

Value lowerImageScaler(const Node& node) {
  const Value x = inputOfRank(node, 0, 4);
  const Value y = scaled(x, node.number("scale", 1));
  if (!node.hasAttribute("bias")) return y;
  const std::vector<double> bias = node.numbers("bias");
  requireEqual(node, std::ssize(bias), x.extent(1), "each channel needs one bias");
  const Tensor biases = Tensor::ofReals(x.element(), {std::ssize(bias)}, bias);
  return y + alongAxis(constant(node.graph(), biases), 1, x.rank());
}

// The attribute `scale` is the result's height and width, and overrides the far borders.
Value lowerCrop(const Node& node) {
  enum Border : uint8_t { kLeft, kTop, kRight, kBottom, kBorderCount };
  const Value x = inputOfRank(node, 0, 4);
  const Extents border = node.integers("border");
  if (border.size() != kBorderCount) fail("border is {}, but needs 4 entries", listOf(border));
  Shape size = asDims(node.integers("scale", Extents()));
  if (size.empty()) {
    size = {x.extent(2) - border[kTop] - border[kBottom],
            x.extent(3) - border[kLeft] - border[kRight]};
  }
  if (size.size() != 2) fail("scale is {}, but needs 2 entries", toString(size));
  return slice(slice(x, 2, border[kTop], size[0]), 3, border[kLeft], size[1]);
}

}  // namespace

std::vector<Converter> preprocessingConverters() {
  return {
      {"ImageScaler", 1, lowerImageScaler},
      {"Crop", 1, lowerCrop},
  };
}

}  // namespace mir::onnx
