#include "gemm/epilogue.h"

#include "mir/ir/functions.h"

namespace mir::cpu {
namespace {

// How far an extra operand moves from one column to the next, if it moves along no other axis.
std::optional<int64_t> columnStride(const Instruction& leaf, std::span<const View> extras,
                                    size_t columnAxis) {
  if (leaf.kind != Instruction::Kind::Operand || leaf.operand == 0) return std::nullopt;
  const View& view = extras[leaf.operand - 1];
  for (size_t axis = 0; axis < view.strides.size(); ++axis) {
    if (axis != columnAxis && view.strides[axis] != 0 && view.type.shape[axis] != 1)
      return std::nullopt;
  }
  return view.strides[columnAxis].constant();
}

}  // namespace

Epilogue::Epilogue(const InstructionSet& isa, Formula formula, ElementType raw, double scale,
                   std::span<const View> extras, std::optional<size_t> columnAxis)
    : raw_(raw),
      result_(formula.empty() ? raw : formula.resultType()),
      resultWidth_(widthOf(result_)),
      scale_(static_cast<float>(scale)),
      rest_(isa, takeRegisterPart(std::move(formula), extras, columnAxis), result_,
            /*firstIsRaw=*/true) {
  for (const View& extra : extras) extraWidths_.push_back(widthOf(extra.type.element));
}

// f32(sum - offsets) * (x * y), where the subtraction and y are optional. Offsets vary with the
// column alone, and so may one of x and y.
Formula Epilogue::takeDequantisation(Formula formula, std::span<const View> extras,
                                     size_t columnAxis) {
  const std::span<const Instruction> code = formula.instructions();
  const auto numberOf = [&](const Instruction* at) { return static_cast<int>(at - code.data()); };
  const auto strideOf = [&](int leaf) { return columnStride(code[leaf], extras, columnAxis); };
  int value = Formula(formula).operand(0, raw_);
  if (const Instruction* difference = soleUse(formula, value, Function::Sub)) {
    const int offsets = difference->argumentSlots[1];
    if (strideOf(offsets) != 1) return formula;
    offsets_ = code[offsets].operand - 1;
    value = numberOf(difference);
  }
  const Instruction* cast = soleUse(formula, value, Function::Cast);
  if (cast == nullptr || cast->type != ElementType::F32)
    return offsets_ ? formula.startingAt(value) : formula;
  raw_ = ElementType::F32;
  value = numberOf(cast);

  const Instruction* scaled = soleUse(formula, value, Function::Mul);
  if (scaled == nullptr) return formula.startingAt(value);
  const std::span<const int> arguments = scaled->arguments();
  const int factor = arguments[0] == value ? arguments[1] : arguments[0];
  const bool isTaken = takeFactor(factor, code, extras, columnAxis);
  return formula.startingAt(isTaken ? numberOf(scaled) : value);
}

// Takes register `factor` into the Finish, if it is one or two leaves of which at most one varies.
bool Epilogue::takeFactor(int factor, std::span<const Instruction> code,
                          std::span<const View> extras, size_t columnAxis) {
  const auto strideOf = [&](int leaf) { return columnStride(code[leaf], extras, columnAxis); };
  const bool isProduct =
      code[factor].kind == Instruction::Kind::Call && code[factor].function == Function::Mul;
  const std::span<const int> leaves = isProduct ? code[factor].arguments() : std::span(&factor, 1);
  bool varies = false;
  for (const int leaf : leaves) {
    if (code[leaf].kind == Instruction::Kind::Literal || strideOf(leaf) == 0) continue;
    if (varies || strideOf(leaf) != 1) return false;
    varies = true;
  }
  for (const int leaf : leaves) {
    if (code[leaf].kind == Instruction::Kind::Literal) {
      scale_ *= static_cast<float>(code[leaf].literal.real());
    } else if (strideOf(leaf) == 0) {
      scales_.push_back(code[leaf].operand - 1);
    } else {
      factors_ = code[leaf].operand - 1;
    }
  }
  return true;
}

Formula Epilogue::takeRegisterPart(Formula formula, std::span<const View> extras,
                                   std::optional<size_t> columnAxis) {
  if (raw_ == ElementType::I32 && columnAxis)
    formula = takeDequantisation(std::move(formula), extras, *columnAxis);
  if (raw_ == ElementType::F32 && columnAxis) {
    while (addends_.size() < std::size(Finish().addends)) {
      std::optional<PeeledCall> sum = peel(formula, Function::Add);
      if (!sum) break;
      // A stride that is 1 or 0, as a mask's length decides, is still no good.
      if (extras[sum->operand - 1].strides[*columnAxis] != 1) break;
      addends_.push_back(sum->operand - 1);
      formula = std::move(sum->rest);
    }
    if (std::optional<PeeledCall> relu = peel(formula, Function::Relu)) {
      relu_ = true;
      formula = std::move(relu->rest);
    }
  }
  hasRest_ = !formula.empty();
  return formula;
}

Finish Epilogue::finishAt(std::span<const Plane> extras, int64_t row, int64_t column) const {
  Finish finish = {.keepsIntegers = raw_ == ElementType::I32, .scale = scale_, .relu = relu_};
  if (offsets_) finish.offsets = reinterpret_cast<const int32_t*>(extras[*offsets_].data) + column;
  for (const size_t scale : scales_) finish.scale *= *floatsOf(extras[scale]);
  if (factors_) finish.factors = floatsOf(extras[*factors_]) + column;
  for (size_t i = 0; i < addends_.size(); ++i) {
    const Plane& addend = extras[addends_[i]];
    finish.addends[i] = floatsOf(addend) + row * addend.row + column;
    finish.addendRows[i] = addend.row;
  }
  return finish;
}

void Epilogue::complete(const Plane& result, const Plane& sums, std::span<const Plane> extras,
                        const Part& part, Scratch scratch) const {
  const Plane out = offset(result, resultWidth_, part.row, part.column);
  if (!hasRest_ && out.data == sums.data) return;
  std::array<Plane, kMaxFormulaOperands> operands = {sums};
  for (size_t i = 0; i < extras.size(); ++i)
    operands[i + 1] = offset(extras[i], extraWidths_[i], part.row, part.column);
  rest_.run(out, std::span(operands).first(extras.size() + 1), part.rows, part.columns, scratch);
}

}  // namespace mir::cpu
