#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/math/activations.h"
#include "converters/nn/windows.h"
#include "shape_inference/constant_evaluation.h"

namespace mir::onnx {
namespace {

Value lowerConv(const Node& node) {
  const Value x = node.input(0);
  const Value weights = inputOfRank(node, 1, x.rank());
  const ops::Window window = readWindow(node, spatialShape(x), spatialShape(weights));
  const Value y = node.graph().add(ops::Conv{window, node.integer("group", 1)}, {x, weights});
  return node.has(2) ? y + requireBroadcastable(alongAxis(node.input(2), 1, y.rank()), y.shape())
                     : y;
}

Value lowerFusedConv(const Node& node) {
  const Value y = node.has(3) ? lowerConv(node) + node.input(3) : lowerConv(node);
  if (!node.hasAttribute("activation")) return y;
  return namedActivation(node.text("activation"), y,
                         node.numbers("activation_params", std::vector<double>()));
}

// The part of one axis of a transposed convolution's full result that is kept.
struct Crop {
  Dim start;
  Dim extent;
};

std::vector<Crop> readCrops(const Node& node, Value x, const ops::Window& window,
                            std::span<const Dim> kernel) {
  const size_t rank = kernel.size();
  const Extents extra = spatialList(node, "output_padding", rank, 0);
  const Extents wanted = node.integers("output_shape", Extents());
  if (!wanted.empty() && wanted.size() != rank && wanted.size() != rank + 2)
    fail("output_shape {} doesn't suit the input {}", listOf(wanted), x.type().toString());
  const std::string mode = node.text("auto_pad", "NOTSET");
  std::vector<Crop> crops;
  for (size_t i = 0; i < rank; ++i) {
    const Dim& length = spatialShape(x)[i];
    const Dim full =
        (length - 1) * window.strides[i] + dilatedExtent(kernel[i], window.dilations[i]) + extra[i];
    if (wanted.empty() && !mode.starts_with("SAME")) {
      crops.push_back({window.padsBefore[i], full - window.padsBefore[i] - window.padsAfter[i]});
      continue;
    }
    const Dim extent =
        wanted.empty() ? length * window.strides[i] : wanted[wanted.size() - rank + i];
    const Dim excess = max(full - extent, 0);
    crops.push_back({mode == "SAME_UPPER" ? floorDiv(excess, 2) : ceilDiv(excess, 2), extent});
  }
  return crops;
}

// Makes one kernel axis [taps, phase]: phase r holds taps r, r + stride, ... in reverse order.
Value splitIntoPhases(Value weights, int64_t axis, int64_t stride, int64_t dilation) {
  const Value zero = scalarLike(weights, 0);
  Shape shape = weights.shape();
  const Dim span = dilatedExtent(shape[axis], dilation);
  if (dilation > 1) {
    shape[axis] = shape[axis] * dilation;
    weights = reshape(
        padWithConstant(unsqueeze(weights, axis + 1), axis + 1, 0, dilation - 1, zero), shape);
    weights = slice(weights, axis, 0, span);
  }
  shape[axis] = ceilDiv(span, stride);
  shape.insert(shape.begin() + axis + 1, stride);
  return reversed(
      reshape(padWithConstant(weights, axis, 0, shape[axis] * stride - span, zero), shape), axis);
}

// [batch, groups * phases * channels of each, spatial...] -> [batch, channels, spatial *
// stride...]. With the channels innermost, they stay in runs when the phases are interleaved.
Value interleavePhases(Value y, const Dim& groups, const Dim& perGroup, const Extents& strides) {
  const int64_t rank = std::ssize(strides);
  Shape interleaved = {y.extent(0), groups * perGroup};
  Axes order = {0, 1, 2 + rank};
  for (int64_t i = 0; i < rank; ++i) {
    interleaved.push_back(y.extent(i + 2) * strides[i]);
    order.insert(order.end(), {3 + rank + i, 2 + i});
  }
  Shape apart = concatShapes({y.extent(0), groups}, asDims(strides));
  apart.push_back(perGroup);
  apart = concatShapes(apart, spatialShape(y));
  return reshape(transpose(reshape(y, apart), order), interleaved);
}

// With stride s, the result's elements r, r + s, r + 2s... are an ordinary convolution of the
// input. One Conv computes every such phase as a channel of its own, and they are then interleaved.
Value lowerConvTranspose(const Node& node) {
  const Value x = node.input(0);
  const Value given = inputOfRank(node, 1, x.rank());
  const std::span<const Dim> kernel = spatialShape(given);
  const int64_t rank = std::ssize(kernel);
  const int64_t groups = node.integer("group", 1);
  const ops::Window window = readWindow(node, spatialShape(x), kernel);
  std::vector<Crop> crops = readCrops(node, x, window, kernel);

  // [groups, in, out, taps, phase, taps, phase...]
  Value weights = reshape(
      given, concatShapes({groups, floorDiv(given.extent(0), groups), given.extent(1)}, kernel));
  const auto tapAxis = [](int64_t spatialAxis) { return 3 + 2 * spatialAxis; };
  ops::Conv op = {.window = {.strides = Extents(rank, 1)}, .groups = groups};
  Axes perm = {0};
  Shape taps;
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t stride = window.strides[i];
    weights = splitIntoPhases(weights, tapAxis(i), stride, stride > 1 ? window.dilations[i] : 1);
    taps.push_back(weights.extent(tapAxis(i)));
    perm.push_back(tapAxis(i) + 1);
    op.window.dilations.push_back(stride > 1 ? 1 : window.dilations[i]);
    // The Conv is padded only as far as the crop reaches.
    const Dim fullPad = dilatedExtent(taps[i], op.window.dilations[i]) - 1;
    const Dim skipped = min(floorDiv(crops[i].start, stride), fullPad);
    op.window.padsBefore.push_back(fullPad - skipped);
    op.window.padsAfter.push_back(
        max(ceilDiv(crops[i].start + crops[i].extent, stride) - x.extent(i + 2), 0));
    crops[i].start = crops[i].start - skipped * stride;
  }
  perm.insert(perm.end(), {2, 1});
  for (int64_t i = 0; i < rank; ++i) perm.push_back(tapAxis(i));
  const Dim channels = given.extent(1) * groups;
  const Dim phases = product(asDims(window.strides));
  weights =
      reshape(transpose(weights, perm), concatShapes({channels * phases, weights.extent(1)}, taps));

  Value y = node.graph().add(op, {x, constantFolded(weights)});
  if (node.has(2)) {
    const Value byGroup = reshape(node.input(2), {groups, given.extent(1)});
    const Value bias = reshape(repeatInterleave(byGroup, 0, phases), {channels * phases});
    y = y + constantFolded(alongAxis(bias, 1, y.rank()));
  }
  if (phases != 1) y = interleavePhases(y, groups, given.extent(1), window.strides);
  for (int64_t i = 0; i < rank; ++i) y = slice(y, i + 2, crops[i].start, crops[i].extent);
  return y;
}

Results lowerCausalConv(const Node& node) {
  enum Input : uint8_t { kInput, kWeights, kBias, kPastState };
  const Value x = inputOfRank(node, kInput, 3);
  const Value weights = inputOfRank(node, kWeights, 3);
  const int64_t dilation = node.integer("dilation", 1);
  const Dim history = dilatedExtent(weights.extent(2), dilation) - 1;
  const Value all =
      node.has(kPastState)
          ? concat({reshape(node.input(kPastState), {x.extent(0), x.extent(1), history}), x}, 2)
          : padWithConstant(x, 2, history, 0, scalarLike(x, 0));
  const ops::Conv op = {
      .window = {.strides = {1}, .dilations = {dilation}, .padsBefore = {0}, .padsAfter = {0}},
      .groups = staticExtent(weights.extent(0), "the number of channels")};
  Value y = node.graph().add(op, {all, weights});
  if (node.has(kBias)) y = y + requireBroadcastable(alongAxis(node.input(kBias), 1, 3), y.shape());
  if (choiceOf(node, "activation", {"none", "silu", "swish"}) != "none")
    y = apply(Function::Silu, {y});
  return {y, slice(all, 2, x.extent(2), history)};
}

Value lowerCol2Im(const Node& node) {
  const Value x = inputOfRank(node, 0, 3);
  const Shape image = node.extents(1);
  const Shape kernel = node.extents(2);
  const ops::Window window = readWindow(node, image, kernel);
  const Shape counts = windowCounts(window, image, kernel);
  Shape padded = {x.extent(0), floorDiv(x.extent(1), product(kernel))};
  const Value columns = reshape(x, concatShapes(concatShapes(padded, kernel), counts));
  for (size_t i = 0; i < image.size(); ++i)
    padded.push_back(image[i] + window.padsBefore[i] + window.padsAfter[i]);
  Value y = scatter({.axis = 2, .reduces = true}, filled(node.graph(), x.element(), padded, 0),
                    columns, tapPositions(node.graph(), window, kernel, counts));
  for (int64_t i = 0; i < std::ssize(image); ++i)
    y = slice(y, i + 2, window.padsBefore[i], image[i]);
  return y;
}

}  // namespace

std::vector<Converter> convolutionConverters() {
  return {
      {"Conv", 1, lowerConv},
      {"ConvTranspose", 1, lowerConvTranspose},
      {"CausalConvWithState", 27, lowerCausalConv},
      {"Col2Im", 18, lowerCol2Im},
      microsoft("FusedConv", lowerFusedConv,
                {"activation", "activation_params", "auto_pad", "dilations", "group",
                 "kernel_shape", "pads", "strides"}),
  };
}

}  // namespace mir::onnx
