// Conv and Pool.

#include "export/formula_writer.h"
#include "export/operations/operations.h"
#include "mir/ir/functions.h"
#include "mir/support/format.h"

namespace mir::onnx::exporting {
namespace {

// The input, and the attributes that place the window on it.
struct WindowedInput {
  Name input;
  Attributes attributes;
};

// Padding that depends on the input's size becomes a Pad with `filler`, if there is one.
WindowedInput placeWindow(Emitter& out, const Emitted& x, const ops::Window& window,
                          std::optional<Scalar> filler) {
  WindowedInput windowed = {x.name(out),
                            {{"strides", window.strides}, {"dilations", window.dilations}}};
  std::vector<Dim> pads = window.padsBefore;
  pads.insert(pads.end(), window.padsAfter.begin(), window.padsAfter.end());
  if (const std::optional<Extents> known = staticExtents(pads)) {
    windowed.attributes.push_back({"pads", *known});
    return windowed;
  }
  if (!filler) fail("its padding depends on the input's size; fix that with --dim");
  Tensor value(x.type.element, {});
  value.set(0, *filler);
  // The batch and channel axes get none, before or after.
  pads.insert(pads.begin() + std::ssize(window.padsBefore), 2, 0);
  pads.insert(pads.begin(), 2, 0);
  windowed.input = out.node("Pad", {windowed.input, out.extents(pads), out.constant(value)});
  return windowed;
}

// How many windows lie wholly within the padded input.
Dim wholeWindows(const ops::Pool& op, Value x, size_t axis) {
  const ops::Window& window = op.window;
  const Dim padded = x.shape()[axis + 2] + window.padsBefore[axis] + window.padsAfter[axis];
  const Dim room = padded - (op.kernel[axis] - 1) * window.dilations[axis] - 1;
  return floorDiv(room, window.strides[axis]) + 1;
}

}  // namespace

Name emitConv(Emitter& out, const Emitted& x, const Name& weights, const ops::Conv& op,
              const Shape& result, FormulaWriter& epilogue) {
  auto [input, attributes] = placeWindow(out, x, op.window, Scalar());
  attributes.push_back({"group", op.groups});
  std::vector<Name> inputs = {input, weights};
  if (Name bias = epilogue.absorbVector(Function::Add, result, 1); !bias.empty())
    inputs.push_back(std::move(bias));
  return out.node("Conv", inputs, attributes);
}

Name emit(Emitter& out, const ops::Conv& op, const Operation& operation) {
  const Shape& shape = operation.result().shape();
  FormulaWriter epilogue(out, op.epilogue, operation, /*firstExtra=*/2);
  const Emitted x = emitted(operation.operand(0));
  return epilogue.finish(emitConv(out, x, out[operation.operand(1)], op, shape, epilogue), shape);
}

Name emit(Emitter& out, const ops::Pool& op, const Operation& operation) {
  const Value x = operation.operand(0);
  const bool isMax = op.kind == ops::Pooling::Max;
  std::optional<Scalar> filler;
  if (op.kind != ops::Pooling::Mean)
    filler = isMax ? identityOf(ops::Reduction::Max, x.element()) : Scalar();
  auto [input, attributes] = placeWindow(out, emitted(x), op.window, filler);
  bool overhangs = false;
  for (size_t axis = 0; axis < op.kernel.size(); ++axis) {
    if (op.extents[axis] != wholeWindows(op, x, axis)) overhangs = true;
  }
  if (overhangs && op.kind == ops::Pooling::Sum)
    fail("a sum over windows that overhang can't be written as ONNX");

  attributes.push_back({"kernel_shape", op.kernel});
  attributes.push_back({"ceil_mode", overhangs ? 1 : 0});
  if (!isMax) attributes.push_back({"count_include_pad", op.kind != ops::Pooling::Mean ? 1 : 0});
  Name result = out.node(isMax ? "MaxPool" : "AveragePool", {input}, attributes);
  // Runtimes disagree on whether a last window that starts in the padding counts.
  if (overhangs) {
    for (int64_t axis = 0; axis < std::ssize(op.kernel); ++axis)
      result = out.slice(result, axis + 2, 0, op.extents[axis]);
  }
  if (op.kind != ops::Pooling::Sum) return result;
  const auto area = static_cast<double>(elementCount(op.kernel));
  return out.node("Mul", {result, out.number(area, x.element())});
}

}  // namespace mir::onnx::exporting
