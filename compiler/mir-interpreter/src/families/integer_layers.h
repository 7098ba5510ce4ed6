#pragma once

// Products and convolutions of 8-bit integers with zero points. Their sums are exact in f64.

#include "families/products.h"
#include "families/windows.h"

namespace mir::reference {

inline Tensor centred(const Tensor& values, const Tensor& zeroPoint) {
  Formula formula;
  const auto read = [&](int operand) {
    return formula.cast(formula.operand(operand, values.element()), ElementType::F64);
  };
  formula.call(Function::Sub, std::array{read(0), read(1)});
  return mapFormula(formula, std::array{values, zeroPoint}, values.shape());
}

inline Tensor finishIntegerLayer(const Formula& epilogue, const Tensor& sums, const Call& call) {
  Tensor raw(ElementType::I32, sums.shape());
  for (int64_t i = 0; i < raw.size(); ++i)
    raw.set(i, Scalar::ofInteger(static_cast<int64_t>(sums.elements<double>()[i])));
  return applyEpilogue(epilogue, raw, call.in.subspan(4));
}

// The zero points of the weights, along their axis of the columns or the filters.
inline Tensor weightZeroPoints(const Call& call, size_t axis) {
  Extents shape(call.in[1].shape().size(), 1);
  shape[axis] = call.in[3].size();
  return call.in[3].reshaped(shape);
}

inline Tensor compute(const ops::IntegerProduct& op, const Call& call) {
  const Tensor a = centred(call.in[0], call.in[2]);
  const Tensor b = centred(call.in[1], weightZeroPoints(call, 1));
  return finishIntegerLayer(op.epilogue, matrixProduct(a, b, 1), call);
}

inline Tensor compute(const ops::IntegerConv& op, const Call& call) {
  const std::array operands = {centred(call.in[0], call.in[2]),
                               centred(call.in[1], weightZeroPoints(call, 0))};
  const ops::Conv conv = {.window = op.window, .groups = op.groups};
  return finishIntegerLayer(op.epilogue, compute(conv, {operands, call.shape}), call);
}

}  // namespace mir::reference
