#include "mir/formula.h"

#include <algorithm>
#include <utility>

#include "mir/ir/op_traits.h"
#include "mir/support/format.h"

namespace mir {
namespace {

using Kind = Instruction::Kind;

// Sets of element types.
enum Accepts : uint8_t {
  kFloats = 1,
  kIntegers = 2,
  kBools = 4,
  kNumbers = kFloats | kIntegers,
  kBits = kIntegers | kBools,
  kAny = kNumbers | kBools,
};

enum Traits : uint8_t { kPlain = 0, kCommutes = 1, kGivesBool = 2 };

struct FunctionInfo {
  Function function;
  std::string_view name;
  size_t arity;
  Accepts accepts;
  int traits = kPlain;
};

constexpr auto kFunctions = std::to_array<FunctionInfo>({
    {Function::Neg, "Neg", 1, kNumbers},
    {Function::Abs, "Abs", 1, kNumbers},
    {Function::Sign, "Sign", 1, kNumbers},
    {Function::Relu, "Relu", 1, kNumbers},
    {Function::Floor, "Floor", 1, kFloats},
    {Function::Ceil, "Ceil", 1, kFloats},
    {Function::Round, "Round", 1, kFloats},
    {Function::Sqrt, "Sqrt", 1, kFloats},
    {Function::Exp, "Exp", 1, kFloats},
    {Function::Expm1, "Expm1", 1, kFloats},
    {Function::Log, "Log", 1, kFloats},
    {Function::Log1p, "Log1p", 1, kFloats},
    {Function::Sin, "Sin", 1, kFloats},
    {Function::Cos, "Cos", 1, kFloats},
    {Function::Tan, "Tan", 1, kFloats},
    {Function::Asin, "Asin", 1, kFloats},
    {Function::Acos, "Acos", 1, kFloats},
    {Function::Atan, "Atan", 1, kFloats},
    {Function::Sinh, "Sinh", 1, kFloats},
    {Function::Cosh, "Cosh", 1, kFloats},
    {Function::Tanh, "Tanh", 1, kFloats},
    {Function::Asinh, "Asinh", 1, kFloats},
    {Function::Acosh, "Acosh", 1, kFloats},
    {Function::Atanh, "Atanh", 1, kFloats},
    {Function::Erf, "Erf", 1, kFloats},
    {Function::Sigmoid, "Sigmoid", 1, kFloats},
    {Function::Silu, "Silu", 1, kFloats},
    {Function::Gelu, "Gelu", 1, kFloats},
    {Function::GeluTanh, "GeluTanh", 1, kFloats},
    {Function::IsNaN, "IsNaN", 1, kFloats, kGivesBool},
    {Function::Not, "Not", 1, kBits},
    {Function::Add, "Add", 2, kNumbers, kCommutes},
    {Function::Sub, "Sub", 2, kNumbers},
    {Function::Mul, "Mul", 2, kNumbers, kCommutes},
    {Function::Div, "Div", 2, kNumbers},
    {Function::Mod, "Mod", 2, kNumbers},
    {Function::Rem, "Rem", 2, kNumbers},
    {Function::Pow, "Pow", 2, kNumbers},
    {Function::Min, "Min", 2, kAny, kCommutes},
    {Function::Max, "Max", 2, kAny, kCommutes},
    {Function::Equal, "Equal", 2, kAny, kCommutes | kGivesBool},
    {Function::Less, "Less", 2, kNumbers, kGivesBool},
    {Function::LessOrEqual, "LessOrEqual", 2, kNumbers, kGivesBool},
    {Function::And, "And", 2, kBits, kCommutes},
    {Function::Or, "Or", 2, kBits, kCommutes},
    {Function::Xor, "Xor", 2, kBits, kCommutes},
    {Function::ShiftLeft, "ShiftLeft", 2, kIntegers},
    {Function::ShiftRight, "ShiftRight", 2, kIntegers},
    {Function::Select, "Select", 3, kAny},
    {Function::Cast, "Cast", 1, kAny},
});

constexpr bool isInEnumOrder() {
  for (size_t i = 0; i < kFunctions.size(); ++i) {
    if (static_cast<size_t>(kFunctions[i].function) != i) return false;
  }
  return true;
}
static_assert(isInEnumOrder());

const FunctionInfo& infoOf(Function function) { return kFunctions[static_cast<size_t>(function)]; }

Accepts familyOf(ElementType type) {
  if (isFloat(type)) return kFloats;
  return isInteger(type) ? kIntegers : kBools;
}

Instruction withArguments(Instruction instruction, std::span<const int> renumbered) {
  for (size_t i = 0; i < instruction.arguments().size(); ++i) {
    instruction.argumentSlots[i] = renumbered[instruction.argumentSlots[i]];
  }
  return instruction;
}

}  // namespace

std::string_view nameOf(Function function) { return infoOf(function).name; }
size_t arityOf(Function function) { return infoOf(function).arity; }
bool isCommutative(Function function) { return (infoOf(function).traits & kCommutes) != 0; }

std::optional<Function> functionNamed(std::string_view name) {
  for (const FunctionInfo& info : kFunctions) {
    if (info.name == name) return info.function;
  }
  return std::nullopt;
}

ElementType resultElement(Function function, std::span<const ElementType> arguments) {
  const FunctionInfo& info = infoOf(function);
  if (function == Function::Cast) fail("Cast needs a type to convert to");
  if (arguments.size() != info.arity) {
    fail("{} takes {} operands, not {}", info.name, info.arity, arguments.size());
  }
  if (function == Function::Select) {
    if (arguments[0] != ElementType::Bool) {
      fail("the condition has type {}, not bool", nameOf(arguments[0]));
    }
    arguments = arguments.subspan(1);
  }
  const ElementType type = arguments.front();
  if (arguments.back() != type) {
    fail("the operands of {} have different types, {} and {}", info.name, nameOf(type),
         nameOf(arguments.back()));
  }
  if ((info.accepts & familyOf(type)) == 0) {
    fail("{} is not defined for type {}", info.name, nameOf(type));
  }
  return (info.traits & kGivesBool) != 0 ? ElementType::Bool : type;
}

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
      if (argument == value && std::exchange(user, &instruction) != nullptr) return nullptr;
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
    const Instruction& other = code[user->argumentSlots[user->argumentSlots[0] == raw ? 1 : 0]];
    if (!isCommutative(function) || other.kind != Kind::Operand) return std::nullopt;
    peeled.operand = other.operand;
  }
  peeled.rest = epilogue.startingAt(static_cast<int>(user - code.data()));
  return peeled;
}

}  // namespace mir
