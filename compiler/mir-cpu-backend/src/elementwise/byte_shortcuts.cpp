#include "elementwise/byte_shortcuts.h"

#include <numeric>

#include "elementwise/formula_runner.h"
#include "elementwise/requantization.h"
#include "loops/plane.h"
#include "mir/ir/quantization.h"

namespace mir::cpu {
namespace {

uint8_t* rowOf(const Plane& plane, int64_t row) {
  return reinterpret_cast<uint8_t*>(plane.data) + row * plane.row;
}

class Table final : public ByteShortcut {
 public:
  Table(int operand, const FormulaRunner& general) : operand_(operand) {
    std::array<uint8_t, kEntries> bytes = {};
    std::iota(bytes.begin(), bytes.end(), 0);
    const std::vector operands(operand + 1, rowMajorPlane(bytes.data(), 0));
    const std::shared_ptr<std::byte> memory = allocateBytes(general.scratchBytes());
    general.run(rowMajorPlane(results_.data(), 0), operands, 1, kEntries,
                Scratch(memory.get(), general.scratchBytes(), 0));
  }

  bool tryRun(const Plane& out, std::span<const Plane> operands, int64_t rows,
              int64_t columns) const override {
    if (out.column != 1 || operands[operand_].column != 1) return false;
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* from = rowOf(operands[operand_], row);
      uint8_t* to = rowOf(out, row);
#pragma GCC unroll 8
      for (int64_t i = 0; i < columns; ++i) to[i] = results_[from[i]];
    }
    return true;
  }

 private:
  static constexpr int kEntries = 256;

  int operand_;
  std::array<uint8_t, kEntries> results_ = {};
};

class PlainCall final : public ByteShortcut {
 public:
  PlainCall(MapFunction function, std::array<int, 2> operands)
      : function_(function), operands_(operands) {}

  bool tryRun(const Plane& out, std::span<const Plane> operands, int64_t rows,
              int64_t columns) const override {
    const std::array arguments = {operands[operands_[0]], operands[operands_[1]]};
    if (out.column != 1 || arguments[0].column != 1 || arguments[1].column != 1) return false;
    function_(out, arguments.data(), rows, columns);
    return true;
  }

 private:
  MapFunction function_;
  std::array<int, 2> operands_;
};

class QuantizedAdd final : public ByteShortcut {
 public:
  QuantizedAdd(const InstructionSet& isa, std::array<int, 2> operands, const ByteSum& sum)
      : isa_(isa), operands_(operands), sum_(sum) {}

  bool tryRun(const Plane& out, std::span<const Plane> operands, int64_t rows,
              int64_t columns) const override {
    const Plane& a = operands[operands_[0]];
    const Plane& b = operands[operands_[1]];
    if (out.column != 1 || a.column != 1 || b.column != 1) return false;
    for (int64_t row = 0; row < rows; ++row)
      isa_.integers.addBytes(rowOf(out, row), rowOf(a, row), rowOf(b, row), columns, sum_);
    return true;
  }

 private:
  const InstructionSet& isa_;
  std::array<int, 2> operands_;
  ByteSum sum_;
};

// Quantize of three operands, where each row has one scale and one zero point.
class PlainQuantize final : public ByteShortcut {
 public:
  PlainQuantize(const InstructionSet& isa, std::array<int, 3> operands, ElementType type)
      : isa_(isa), operands_(operands), flip_(isSigned(type) ? kSignBit : 0) {}

  bool tryRun(const Plane& out, std::span<const Plane> operands, int64_t rows,
              int64_t columns) const override {
    const Plane& x = operands[operands_[0]];
    const Plane& scales = operands[operands_[1]];
    const Plane& zeroPoints = operands[operands_[2]];
    if (out.column != 1 || x.column != 1 || scales.column != 0 || zeroPoints.column != 0)
      return false;
    for (int64_t row = 0; row < rows; ++row) {
      const int32_t zero = *rowOf(zeroPoints, row) ^ flip_;
      const Requantization requantization = {.low = static_cast<float>(-zero),
                                             .high = static_cast<float>(UINT8_MAX - zero),
                                             .zeroPoint = zero,
                                             .flip = flip_};
      isa_.integers.quantize(rowOf(out, row), floatsOf(x) + row * x.row, columns,
                             floatsOf(scales)[row * scales.row], requantization);
    }
    return true;
  }

 private:
  const InstructionSet& isa_;
  std::array<int, 3> operands_;
  uint8_t flip_;
};

std::shared_ptr<const ByteShortcut> matchPlainQuantize(const InstructionSet& isa,
                                                       const Formula& formula) {
  const std::span<const Instruction> code = formula.instructions();
  const Instruction& call = code.back();
  if (call.function != Function::Quantize) return nullptr;
  const std::array types = {ElementType::F32, ElementType::F32, call.type};
  std::array<int, 3> operands = {};
  for (size_t i = 0; i < operands.size(); ++i) {
    const Instruction& argument = code[call.argumentSlots[i]];
    if (argument.kind != Instruction::Kind::Operand || argument.type != types[i]) return nullptr;
    operands[i] = argument.operand;
  }
  return std::make_shared<PlainQuantize>(isa, operands, call.type);
}

// Quantize(clamp(Dequantize(a) + Dequantize(b))), with literal scales and zero points.
std::shared_ptr<const ByteShortcut> matchQuantizedAdd(const InstructionSet& isa,
                                                      const Formula& formula) {
  const std::span<const Instruction> code = formula.instructions();
  const auto add = std::find_if(code.begin(), code.end(), [](const Instruction& each) {
    return each.function == Function::Add;
  });
  if (add == code.end()) return nullptr;
  FormulaCursor cursor(formula, static_cast<int>(add - code.begin()));
  const Bounds bounds = takeClamp(cursor).value_or(Bounds());
  const std::optional<Requantization> requantization = takeQuantize(cursor, bounds);
  if (!requantization || !cursor.isAtEnd()) return nullptr;

  ByteSum sum = {.requantization = *requantization};
  std::array<int, 2> operands = {};
  for (const int side : {0, 1}) {
    const Instruction& term = code[add->argumentSlots[side]];
    if (term.function != Function::Dequantize) return nullptr;
    const Instruction& bytes = code[term.argumentSlots[0]];
    const std::optional<float> scale = ordinaryScale(code[term.argumentSlots[1]]);
    const Instruction& zeroPoint = code[term.argumentSlots[2]];
    if (bytes.kind != Instruction::Kind::Operand || !isByte(bytes.type) || !scale ||
        zeroPoint.kind != Instruction::Kind::Literal ||
        (side == 1 && isSigned(bytes.type) != sum.isSigned))
      return nullptr;
    operands[side] = bytes.operand;
    sum.isSigned = isSigned(bytes.type);
    sum.zeroPoints[side] = static_cast<int32_t>(zeroPoint.literal.integer());
    sum.scales[side] = *scale * requantization->factor;
  }
  return std::make_shared<QuantizedAdd>(isa, operands, sum);
}

}  // namespace

std::shared_ptr<const ByteShortcut> findByteShortcut(const InstructionSet& isa,
                                                     const Formula& formula,
                                                     const FormulaRunner& general) {
  if (!isByte(formula.resultType())) return nullptr;
  std::vector<Instruction> operands;
  std::copy_if(formula.instructions().begin(), formula.instructions().end(),
               std::back_inserter(operands),
               [](const Instruction& each) { return each.kind == Instruction::Kind::Operand; });
  if (operands.size() == 1 && isByte(operands[0].type))
    return std::make_shared<Table>(operands[0].operand, general);
  const std::span<const Instruction> code = formula.instructions();
  const Instruction& last = code.back();
  if (operands.size() == 2 && code.size() == 3 && last.arguments().size() == 2) {
    const std::array arguments = {code[last.arguments()[0]].operand,
                                  code[last.arguments()[1]].operand};
    if (const MapFunction function = isa.byteFunction(last.function, isSigned(last.type)))
      return std::make_shared<PlainCall>(function, arguments);
  }
  if (auto quantize = matchPlainQuantize(isa, formula)) return quantize;
  return matchQuantizedAdd(isa, formula);
}

}  // namespace mir::cpu
