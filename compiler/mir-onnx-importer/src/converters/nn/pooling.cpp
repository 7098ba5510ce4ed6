#include "converters/nn/pooling.h"

#include <algorithm>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "converters/nn/windows.h"
#include "mir/dims/logic.h"
#include "mir/ir/axes.h"

namespace mir::onnx {
namespace {

Value pool(const Node& node, ops::Pooling kind, Value x) {
  const Extents kernel = node.integers("kernel_shape");
  ops::Pool op = {
      .kind = kind, .kernel = kernel, .window = readWindow(node, spatialShape(x), asDims(kernel))};
  const std::string padding = node.text("auto_pad", "");
  const bool roundsUp = node.flag("ceil_mode") && (padding.empty() || padding == "NOTSET");
  for (size_t i = 0; i < kernel.size(); ++i) {
    const int64_t stride = op.window.strides[i];
    const Dim throughInput = x.shape()[i + 2] + op.window.padsBefore[i];
    const Dim room =
        throughInput + op.window.padsAfter[i] - dilatedExtent(kernel[i], op.window.dilations[i]);
    Dim extent = (roundsUp ? ceilDiv(room, stride) : floorDiv(room, stride)) + 1;
    // A window may overhang the end, but not start in the padding.
    if (roundsUp) extent = extent - isLess(throughInput - 1, (extent - 1) * stride);
    op.extents.push_back(extent);
  }
  return node.graph().add(op, {x});
}

// The flat position in x of the first element of each window that equals its maximum.
Value positionsOfMaxima(const Node& node, Value x, Value maxima) {
  Graph& graph = node.graph();
  const auto op = *maxima.definedBy<ops::Pool>();
  const Shape kernel = asDims(op.kernel);
  const Dim size = product(x.shape());
  const Value values = unfoldWindows(x, op.window, kernel, op.extents, scalarLike(x, 0));
  Shape aligned = maxima.shape();
  aligned.insert(aligned.begin() + 2, kernel.size(), 1);
  Value isBest = equal(values, reshape(maxima, aligned));
  if (isFloat(x.element()))
    isBest = apply(Function::Or, {isBest, apply(Function::IsNaN, {values})});

  // The search is for the number of a tap, which is narrower than a position.
  const Shape picture(x.shape().begin() + 2, x.shape().end());
  const Dim area = product(picture);
  const Value never = dimValue(graph, size);
  const Value places = unfoldWindows(reshape(iota(graph, area), concatShapes({1, 1}, picture)),
                                     op.window, kernel, op.extents, never);
  const Dim taps = product(kernel);
  const Value numbers = reshape(cast(iota(graph, taps), ElementType::I32),
                                concatShapes(kernel, Shape(kernel.size(), 1)));
  const Value lastTap = extentLike(numbers, taps - 1);
  const Value candidates = select(less(places, never), numbers, lastTap);
  const Value tap =
      reduce(ops::Reduction::Min, select(isBest, candidates, lastTap), axesFrom(x, 2));

  const Dim windows = product(op.extents);
  const Dim planes = x.extent(0) * x.extent(1);
  const Value inPlane = gather(reshape(places, {taps, windows}),
                               {reshape(tap, {planes, windows}), iota(graph, windows)}, 0);
  const Value starts = unsqueeze(iota(graph, planes), 1) * dimValue(graph, area);
  const Value first = reshape(minimum(starts + inPlane, never), maxima.shape());
  if (!node.flag("storage_order")) return first;
  // The same positions, counted with the spatial axes reversed.
  Axes flip = identityPermutation(x.rank());
  std::reverse(flip.begin() + 2, flip.end());
  const Value counted = transpose(reshape(iota(graph, size), permuted(x.shape(), flip)), flip);
  return gather(reshape(counted, {size}), {first}, 0);
}

Results lowerMaxPool(const Node& node) {
  const Value y = maxPool(node, node.input(0));
  return {y, node.wantsOutput(1) ? positionsOfMaxima(node, node.input(0), y) : Value()};
}

Shape unpooledShape(const Node& node, Value x) {
  const Shape kernel = asDims(node.integers("kernel_shape"));
  const ops::Window window = readWindow(node, spatialShape(x), kernel);
  Shape shape = x.shape();
  for (size_t i = 0; i < kernel.size(); ++i)
    shape[i + 2] = (shape[i + 2] - 1) * window.strides[i] + kernel[i] - window.padsBefore[i] -
                   window.padsAfter[i];
  return shape;
}

// The indices count within the result, as MaxPool's do within its input.
Value lowerMaxUnpool(const Node& node) {
  const Value x = node.input(0);
  const Shape shape = node.has(2) ? node.extents(2) : unpooledShape(node, x);
  if (std::ssize(shape) != x.rank())
    fail("output_shape {} must have {} entries", toString(shape), x.rank());
  const Value zeros = filled(node.graph(), x.element(), {product(shape)}, 0);
  return reshape(scatter({}, zeros, x, {node.input(1)}), shape);
}

Value lowerGlobalPool(const Node& node, ops::Reduction kind) {
  const Value x = node.input(0);
  if (x.rank() < 2) fail("the input {} has no channel axis", x.type().toString());
  return reduce(kind, x, axesFrom(x, 2));
}

Value lowerLpPool(const Node& node, bool isGlobal) {
  const Value x = cast(node.input(0), accumulatorOf(node.input(0).element()));
  const double p =
      node.version() < 2 ? node.number("p", 2) : static_cast<double>(node.integer("p", 2));
  const Value powers = apply(Function::Pow, {apply(Function::Abs, {x}), scalarLike(x, p)});
  const Value sums = isGlobal ? reduce(ops::Reduction::Sum, powers,
                                       axesFrom(x, x.rank() - std::ssize(spatialShape(x))))
                              : pool(node, ops::Pooling::Sum, powers);
  return cast(apply(Function::Pow, {sums, scalarLike(x, 1 / p)}), node.input(0).element());
}

}  // namespace

Value averagePool(const Node& node, Value x) {
  const bool countsPadding = node.flag("count_include_pad");
  return pool(node, countsPadding ? ops::Pooling::PaddedMean : ops::Pooling::Mean, x);
}

Value maxPool(const Node& node, Value x) { return pool(node, ops::Pooling::Max, x); }

std::vector<Converter> poolingConverters() {
  return {
      {"MaxPool", 1, lowerMaxPool},
      {"MaxUnpool", 9, lowerMaxUnpool},
      {"AveragePool", 1, [](const Node& n) { return averagePool(n, n.input(0)); }},
      {"LpPool", 1, [](const Node& n) { return lowerLpPool(n, /*isGlobal=*/false); }},
      {"GlobalAveragePool", 1,
       [](const Node& n) { return lowerGlobalPool(n, ops::Reduction::Mean); }},
      {"GlobalMaxPool", 1, [](const Node& n) { return lowerGlobalPool(n, ops::Reduction::Max); }},
      {"GlobalLpPool", 1, [](const Node& n) { return lowerLpPool(n, /*isGlobal=*/true); }},
  };
}

}  // namespace mir::onnx
