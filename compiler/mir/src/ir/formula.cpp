#include "mir/formula.h"

#include <algorithm>

#include "mir/ir/functions.h"

namespace mir {
namespace {

using Kind = Instruction::Kind;

Instruction withArguments(Instruction instruction, std::span<const int> renumbered) {
  for (size_t i = 0; i < instruction.arguments().size(); ++i) {
    instruction.argumentSlots[i] = renumbered[instruction.argumentSlots[i]];
  }
  return instruction;
}

}  // namespace

int Formula::append(const Instruction& instruction) {
  const auto position = std::find(instructions_.begin(), instructions_.end(), instruction);
  const auto index = static_cast<int>(position - instructions_.begin());
  if (position == instructions_.end()) instructions_.push_back(instruction);
  return index;
}

int Formula::operand(int index, ElementType type) {
  return append({.kind = Kind::Operand, .type = type, .operand = index});
}

int Formula::literal(Scalar value, ElementType type) {
  return append({.kind = Kind::Literal, .type = type, .literal = roundScalar(type, value)});
}

int Formula::call(Function function, std::span<const int> arguments) {
  std::vector<ElementType> types;
  for (const int argument : arguments) types.push_back(instructions_.at(argument).type);
  Instruction call = {
      .kind = Kind::Call, .type = resultElement(function, types), .function = function};
  std::copy(arguments.begin(), arguments.end(), call.argumentSlots.begin());
  return append(call);
}

int Formula::cast(int argument, ElementType to) {
  if (instructions_.at(argument).type == to) return argument;
  return append(
      {.kind = Kind::Call, .type = to, .function = Function::Cast, .argumentSlots = {argument}});
}

int Formula::inlineCall(const Formula& other, std::span<const int> operands) {
  if (other.empty()) return operands[0];
  std::vector<int> renumbered;
  for (const Instruction& instruction : other.instructions_) {
    renumbered.push_back(instruction.kind == Kind::Operand
                             ? operands[instruction.operand]
                             : append(withArguments(instruction, renumbered)));
  }
  return renumbered.back();
}

Formula Formula::endingAt(int result) const {
  // Numbering depth first gives equal computations equal formulas, however they were built.
  Formula compact;
  std::vector<int> renumbered(instructions_.size(), -1);
  const auto visit = [&](const auto& self, int index) -> void {
    if (renumbered.at(index) >= 0) return;
    for (const int argument : instructions_[index].arguments()) self(self, argument);
    renumbered[index] = compact.append(withArguments(instructions_[index], renumbered));
  };
  visit(visit, result);
  return compact;
}

Formula Formula::startingAt(int start) const {
  if (start + 1 == std::ssize(instructions_)) return {};
  Formula rest;
  std::vector<int> renumbered;
  for (const Instruction& instruction : instructions_) {
    renumbered.push_back(std::ssize(renumbered) == start
                             ? rest.operand(0, instruction.type)
                             : rest.append(withArguments(instruction, renumbered)));
  }
  return rest.endingAt(renumbered.back());
}

const Instruction* soleUse(const Formula& formula, int value, Function function) {
  const Instruction* user = nullptr;
  for (const Instruction& instruction : formula.instructions()) {
    for (const int argument : instruction.arguments()) {
      if (argument != value) continue;
      if (user != nullptr) return nullptr;
      user = &instruction;
    }
  }
  return user != nullptr && user->function == function ? user : nullptr;
}

std::optional<PeeledCall> peel(const Formula& epilogue, Function function) {
  const std::span<const Instruction> code = epilogue.instructions();
  const auto isRaw = [](const Instruction& each) {
    return each.kind == Kind::Operand && each.operand == 0;
  };
  const auto raw = static_cast<int>(std::find_if(code.begin(), code.end(), isRaw) - code.begin());
  const Instruction* user = soleUse(epilogue, raw, function);
  if (user == nullptr) return std::nullopt;

  PeeledCall peeled;
  if (arityOf(function) > 1) {
    const std::span<const int> arguments = user->arguments();
    const Instruction& other = code[arguments[0] == raw ? arguments[1] : arguments[0]];
    if (!isCommutative(function) || other.kind != Kind::Operand) return std::nullopt;
    peeled.operand = other.operand;
  }
  peeled.rest = epilogue.startingAt(static_cast<int>(user - code.data()));
  return peeled;
}

}  // namespace mir
