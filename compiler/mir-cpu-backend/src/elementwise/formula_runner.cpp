#include "elementwise/formula_runner.h"

#include "elementwise/functions.h"
#include "loops/plane.h"
#include "mir/ir/functions.h"

namespace mir::cpu {
namespace {

constexpr int64_t kBlockElements = 1024;
constexpr int64_t kSquareSide = 32;
// A little over a block of the widest lane, so that slots don't share cache sets.
constexpr int64_t kSlotBytes = kBlockElements * 8 + 256;
// An instruction is at most a function or conversion, a literal, and a round trip to round it.
constexpr size_t kMaxActions = 4 * kMaxFormulaLength;

}  // namespace

bool FormulaRunner::supports(const InstructionSet& isa, const Formula& formula) {
  const std::span<const Instruction> code = formula.instructions();
  return std::all_of(code.begin(), code.end(), [&](const Instruction& instruction) {
    if (!laneOf(instruction.type)) return false;
    if (instruction.arguments().empty() || instruction.function == Function::Cast ||
        isQuantization(instruction.function))
      return true;
    return findFunction(isa, instruction.function,
                        *laneOf(code[instruction.arguments().back()].type)) != nullptr;
  });
}

FormulaRunner::FormulaRunner(const InstructionSet& isa, const Formula& formula, ElementType result,
                             bool firstIsRaw)
    : isa_(isa), resultWidth_(widthOf(result)) {
  const std::span<const Instruction> code = formula.instructions();
  const ElementType lane = *laneOf(result);
  isCopy_ = code.empty() || (code.size() == 1 && code[0].kind == Instruction::Kind::Operand &&
                             code[0].operand == 0);
  store_ = Conversion(isa, isCopy_ && !firstIsRaw ? result : lane, result);
  if (isCopy_) return;

  std::vector<int> values;
  for (const Instruction& instruction : code) {
    const int value = compile(instruction, code, values, firstIsRaw);
    // A bool is always 0 or 1 already, Quantize keeps within its type, and storing the result
    // rounds it.
    const bool isRaw =
        instruction.kind == Instruction::Kind::Operand && instruction.operand == 0 && firstIsRaw;
    const bool needsRounding = (isRaw || instruction.kind == Instruction::Kind::Call) &&
                               instruction.type != ElementType::Bool &&
                               instruction.function != Function::Quantize &&
                               &instruction != &code.back();
    values.push_back(needsRounding ? rounded(value, instruction.type) : value);
  }
  if (values.back() + 1 != std::ssize(actions_)) {
    append({.kind = Action::Kind::Convert,
            .type = lane,
            .arguments = {values.back()},
            .conversion = {isa, lane, lane}});
  }
  mayWriteInPlace_ = lane == result && !actions_.back().arguments.empty();
  assignSlots();
  if (!firstIsRaw) shortcut_ = findByteShortcut(isa, formula, *this);
}

int FormulaRunner::append(Action action) {
  actions_.push_back(std::move(action));
  return static_cast<int>(actions_.size()) - 1;
}

int FormulaRunner::converted(int value, ElementType to) {
  const ElementType from = actions_[value].type;
  if (from == to) return value;
  return append({.kind = Action::Kind::Convert,
                 .type = to,
                 .arguments = {value},
                 .conversion = {isa_, from, to}});
}

int FormulaRunner::rounded(int value, ElementType type) {
  return converted(converted(value, type), *laneOf(type));
}

int FormulaRunner::literal(Scalar value, ElementType type) {
  Action action = {.kind = Action::Kind::Literal, .type = *laneOf(type)};
  storeScalar(action.type, reinterpret_cast<std::byte*>(&action.literal), value);
  return append(action);
}

int FormulaRunner::compile(const Instruction& instruction, std::span<const Instruction> code,
                           std::span<const int> values, bool firstIsRaw) {
  const ElementType lane = *laneOf(instruction.type);
  if (instruction.kind == Instruction::Kind::Literal)
    return literal(instruction.literal, instruction.type);
  if (instruction.kind == Instruction::Kind::Operand) {
    const ElementType stored = instruction.operand == 0 && firstIsRaw ? lane : instruction.type;
    return append({.kind = Action::Kind::Load,
                   .type = lane,
                   .operand = instruction.operand,
                   .operandWidth = widthOf(stored),
                   .mayReadInPlace = stored == lane,
                   .conversion = {isa_, stored, lane}});
  }
  std::vector<int> arguments;
  for (const int argument : instruction.arguments()) arguments.push_back(values[argument]);
  const bool givesBool = instruction.type == ElementType::Bool;
  if (instruction.function == Function::Cast)
    return givesBool ? rounded(arguments[0], ElementType::Bool) : converted(arguments[0], lane);

  if (isQuantization(instruction.function)) {
    arguments[2] = converted(arguments[2], ElementType::F32);
    const bool quantizes = instruction.function == Function::Quantize;
    return append({.kind = Action::Kind::Call,
                   .type = lane,
                   .arguments = arguments,
                   .function = quantizes ? isa_.quantize(instruction.type) : isa_.dequantize});
  }

  Function function = instruction.function;
  if (function == Function::Not && givesBool) {
    function = Function::Xor;
    arguments.push_back(literal(Scalar::ofInteger(1), ElementType::Bool));
  }
  const ElementType argumentLane = *laneOf(code[instruction.arguments().back()].type);
  return append({.kind = Action::Kind::Call,
                 .type = lane,
                 .arguments = arguments,
                 .function = findFunction(isa_, function, argumentLane)});
}

void FormulaRunner::assignSlots() {
  std::vector<size_t> lastReader(actions_.size());
  for (size_t i = 0; i < actions_.size(); ++i) {
    for (const int argument : actions_[i].arguments) lastReader[argument] = i;
  }
  std::vector<int> free;
  for (size_t i = 0; i < actions_.size(); ++i) {
    if (free.empty()) {
      free.push_back(slotCount_);
      ++slotCount_;
    }
    actions_[i].slot = free.back();
    free.pop_back();
    for (const int argument : actions_[i].arguments) {
      if (lastReader[argument] != i) continue;
      lastReader[argument] = 0;
      free.push_back(actions_[argument].slot);
    }
  }
}

size_t FormulaRunner::scratchBytes() const { return Scratch::bytesFor(slotCount_ * kSlotBytes); }

void FormulaRunner::run(const Plane& out, std::span<const Plane> operands, int64_t rows,
                        int64_t columns, Scratch scratch) const {
  if (isCopy_) return store_(out, operands[0], rows, columns);
  if (columns <= kNarrowPlane && rows > 2 * kNarrowPlane) {
    std::array<Plane, kMaxFormulaOperands> turned;
    std::transform(operands.begin(), operands.end(), turned.begin(), transposed);
    return run(transposed(out), std::span(turned).first(operands.size()), columns, rows, scratch);
  }
  if (shortcut_ && shortcut_->tryRun(out, operands, rows, columns)) return;
  std::byte* slots = scratch.take(slotCount_ * kSlotBytes);
  // Square blocks use whole cache lines of an operand that lies the other way round.
  const auto isTransposed = [](const Plane& plane) { return plane.row == 1 && plane.column > 1; };
  const bool transposes =
      rows > kNarrowPlane &&
      (isTransposed(out) || std::any_of(operands.begin(), operands.end(), isTransposed));
  const int64_t blockColumns =
      std::clamp<int64_t>(columns, 1, transposes ? kSquareSide : kBlockElements);
  const int64_t blockRows = kBlockElements / blockColumns;
  for (int64_t row = 0; row < rows; row += blockRows) {
    for (int64_t column = 0; column < columns; column += blockColumns) {
      runBlock(offset(out, resultWidth_, row, column), operands, row, column,
               std::min(blockRows, rows - row), std::min(blockColumns, columns - column), slots);
    }
  }
}

void FormulaRunner::runBlock(const Plane& out, std::span<const Plane> operands, int64_t row,
                             int64_t column, int64_t rows, int64_t columns,
                             std::byte* slots) const {
  // Left uninitialised, since a block can take less time than clearing this would.
  union Values {
    Values() {}  // NOLINT(modernize-use-equals-default)
    std::array<Plane, kMaxActions> planes;
  } values;
  const bool writesInPlace = mayWriteInPlace_ && out.column == 1;

  for (size_t i = 0; i < actions_.size(); ++i) {
    const Action& action = actions_[i];
    Plane& value = values.planes[i];
    if (action.kind == Action::Kind::Literal) {
      value = {reinterpret_cast<std::byte*>(const_cast<int64_t*>(&action.literal)), 0, 0};
      continue;
    }
    std::array<Plane, 3> in;
    for (size_t k = 0; k < action.arguments.size(); ++k) in[k] = values.planes[action.arguments[k]];
    if (action.kind == Action::Kind::Load) {
      in[0] = offset(operands[action.operand], action.operandWidth, row, column);
      value = in[0];
      if (action.mayReadInPlace && (value.column == 0 || value.column == 1)) continue;
    }
    // What is the same along an axis is computed once.
    const bool isResult = writesInPlace && i + 1 == actions_.size();
    const bool rowsDiffer = isResult || in[0].row != 0 || in[1].row != 0 || in[2].row != 0;
    const bool columnsDiffer =
        isResult || in[0].column != 0 || in[1].column != 0 || in[2].column != 0;
    const int64_t height = rowsDiffer ? rows : 1;
    const int64_t width = columnsDiffer ? columns : 1;
    const Plane target = isResult ? out : Plane{slots + action.slot * kSlotBytes, width, 1};
    if (action.kind == Action::Kind::Call) {
      action.function(target, in.data(), height, width);
    } else {
      action.conversion(target, in[0], height, width);
    }
    value = {target.data, rowsDiffer ? target.row : 0, columnsDiffer ? 1 : 0};
  }
  if (!writesInPlace) store_(out, values.planes[actions_.size() - 1], rows, columns);
}

}  // namespace mir::cpu
