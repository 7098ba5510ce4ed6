#include <algorithm>

#include "mir/support/strided.h"
#include "operations.h"

namespace mir::reference {
namespace {

Scalar call(const Instruction& instruction, std::span<const Instruction> code,
            std::span<const Scalar> registers) {
  const std::span<const int> slots = instruction.arguments();
  const ElementType from = code[slots.back()].type;
  if (instruction.function == Function::Cast)
    return castScalar(registers[slots[0]], from, instruction.type);
  std::array<Scalar, 3> arguments;
  for (size_t i = 0; i < slots.size(); ++i) arguments[i] = registers[slots[i]];
  return roundScalar(instruction.type,
                     applyFunction(instruction.function, from, {arguments.data(), slots.size()}));
}

}  // namespace

Tensor mapFormula(const Formula& formula, Operands operands, const Extents& shape) {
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
        registers[i] = call(instruction, code, registers);
      }
    }
    result.set(next++, registers.back());
  });
  return result;
}

Tensor bitcast(const Tensor& x, ElementType to) {
  Tensor result(to, x.shape());
  std::copy_n(x.data(), x.byteSize(), result.data());
  // What has fewer bits than its byte is stored in one way only.
  if (bitsOf(to) < 8 || to == ElementType::Bool) {
    for (int64_t i = 0; i < result.size(); ++i) result.set(i, result.at(i));
  }
  return result;
}

Tensor applyEpilogue(const Formula& epilogue, const Tensor& raw, Operands extras) {
  if (epilogue.empty()) return raw;
  std::vector<Tensor> operands = {raw};
  operands.insert(operands.end(), extras.begin(), extras.end());
  return mapFormula(epilogue, operands, raw.shape());
}

}  // namespace mir::reference
