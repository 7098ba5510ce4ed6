#pragma once

// Ops that compute each element from the elements at the same position.

#include <algorithm>

#include "evaluation.h"
#include "families/views.h"
#include "functions.h"
#include "mir/ir/functions.h"
#include "mir/ops/traits.h"
#include "mir/support/strided.h"

namespace mir::reference {

inline Scalar resultOfCall(const Instruction& instruction, std::span<const Instruction> code,
                           std::span<const Scalar> registers) {
  const std::span<const int> slots = instruction.arguments();
  const ElementType from = code[slots.back()].type;
  if (instruction.function == Function::Cast)
    return castScalar(registers[slots[0]], from, instruction.type);
  std::array<Scalar, 3> arguments;
  for (size_t i = 0; i < slots.size(); ++i) arguments[i] = registers[slots[i]];
  if (isQuantization(instruction.function))
    return applyQuantization(instruction.function, from, arguments);
  return roundScalar(instruction.type,
                     applyFunction(instruction.function, from, {arguments.data(), slots.size()}));
}

inline Tensor mapFormula(const Formula& formula, Operands operands, const Extents& shape) {
  std::vector<Extents> strides;
  for (const Tensor& operand : operands)
    strides.push_back(broadcastStrides(operand.shape(), shape));
  const std::span<const Instruction> code = formula.instructions();
  std::vector<Scalar> registers(code.size());
  Tensor result(formula.resultType(), shape);
  int64_t next = 0;
  forEachIndex(shape, [&](std::span<const int64_t> index) {
    for (size_t i = 0; i < code.size(); ++i) {
      const Instruction& instruction = code[i];
      if (instruction.kind == Instruction::Kind::Operand) {
        registers[i] =
            operands[instruction.operand].at(offsetOf(index, strides[instruction.operand]));
      } else if (instruction.kind == Instruction::Kind::Literal) {
        registers[i] = instruction.literal;
      } else {
        registers[i] = resultOfCall(instruction, code, registers);
      }
    }
    result.set(next++, registers.back());
  });
  return result;
}

inline Tensor mapFormulaOf(const Op& op, const Call& call) {
  std::vector<ElementType> elements;
  for (const Tensor& operand : call.in) elements.push_back(operand.element());
  return mapFormula(formulaOf(op, elements).value(), call.in, call.shape);
}

inline Tensor compute(const ops::Apply& op, const Call& call) { return mapFormulaOf(op, call); }
inline Tensor compute(const ops::Cast& op, const Call& call) { return mapFormulaOf(op, call); }
inline Tensor compute(const ops::Elementwise& op, const Call& call) {
  return mapFormula(op.formula, call.in, call.shape);
}

inline Tensor compute(const ops::Bitcast& op, const Call& call) {
  const Tensor& x = call.in[0];
  Tensor result(op.to, x.shape());
  std::copy_n(x.data(), x.byteSize(), result.data());
  // What has fewer bits than its byte is stored in one way only.
  if (bitsOf(op.to) < 8 || op.to == ElementType::Bool) {
    for (int64_t i = 0; i < result.size(); ++i) result.set(i, result.at(i));
  }
  return result;
}

inline Tensor applyEpilogue(const Formula& epilogue, const Tensor& raw, Operands extras) {
  if (epilogue.empty()) return raw;
  std::vector<Tensor> operands = {raw};
  operands.insert(operands.end(), extras.begin(), extras.end());
  return mapFormula(epilogue, operands, raw.shape());
}

}  // namespace mir::reference
