#include "export/formula_writer.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/ir/functions.h"
#include "mir/support/format.h"

namespace mir::onnx::exporting {
namespace {

// log(u) * x / (u - 1) with u = 1 + x makes up for the rounding of u.
Name logOfOnePlus(Emitter& out, const Name& x, ElementType type) {
  const Name one = out.number(1, type);
  const Name u = out.node("Add", {one, x});
  const Name ratio = out.node("Div", {x, out.node("Sub", {u, one})});
  const Name correction = out.node("Where", {out.node("Less", {x, one}), ratio, one});
  const Name corrected = out.node("Mul", {out.node("Log", {u}), correction});
  return out.node("Where", {out.node("Equal", {u, one}), x, corrected});
}

Name flooredRemainder(Emitter& out, const Name& x, const Name& y, ElementType type) {
  const Name remainder = out.node("Mod", {x, y}, {{"fmod", 1}});
  const Name signs = out.node("Mul", {out.node("Sign", {remainder}), out.node("Sign", {y})});
  const Name differ = out.node("Less", {signs, out.number(0, type)});
  return out.node("Where", {differ, out.node("Add", {remainder, y}), remainder});
}

// `type` is that of the last argument.
Name emitCall(Emitter& out, Function function, const std::vector<Name>& in, ElementType type) {
  using enum Function;
  const std::string name(nameOf(function));
  switch (function) {
    case Expm1: {
      // tanh(x / 2) * (exp(x) + 1) doesn't cancel near 0.
      const Name tanh = out.node("Tanh", {out.node("Mul", {in[0], out.number(0.5, type)})});
      return out.node("Mul", {tanh, out.node("Add", {out.node("Exp", in), out.number(1, type)})});
    }
    case Log1p:
      return logOfOnePlus(out, in[0], type);
    case Silu:
      return out.node("Mul", {in[0], out.node("Sigmoid", in)});
    case GeluTanh:
      return out.node("Gelu", in, {{"approximate", "tanh"}});
    case Mod:
      return isFloat(type) ? flooredRemainder(out, in[0], in[1], type) : out.node("Mod", in);
    case Rem:
      return out.node("Mod", in, {{"fmod", 1}});
    case Not:
    case And:
    case Or:
    case Xor:
      return out.node(type == ElementType::Bool ? name : "Bitwise" + name, in);
    case ShiftLeft:
    case ShiftRight:
      if (isSigned(type)) fail("ONNX has no shift of signed integers");
      return out.node("BitShift", in, {{"direction", function == ShiftLeft ? "LEFT" : "RIGHT"}});
    case Select: {
      if (type != ElementType::Bool) return out.node("Where", in);
      // onnxruntime has no Where for bool.
      const Name yes = out.node("And", {in[0], in[1]});
      return out.node("Or", {yes, out.node("And", {out.node("Not", {in[0]}), in[2]})});
    }
    case Min:
      return out.node(type == ElementType::Bool ? "And" : name, in);
    case Max:
      return out.node(type == ElementType::Bool ? "Or" : name, in);
    case Relu:
      return isFloat(type) ? out.node(name, in) : out.node("Max", {in[0], out.number(0, type)});
      // clang-format off
    case Neg: case Abs: case Sign: case Floor: case Ceil: case Round: case Sqrt: case Exp: case Log:
    case Sin: case Cos: case Tan: case Asin: case Acos: case Atan: case Sinh: case Cosh: case Tanh:
    case Asinh: case Acosh: case Atanh: case Erf: case Sigmoid: case Gelu: case IsNaN: case Add:
    case Sub: case Mul: case Div: case Pow: case Equal: case Less: case LessOrEqual:
      // clang-format on
      return out.node(name, in);
    default:
      fail("{} can't be written as ONNX", name);
  }
}

// Dividing by zero gives zero here, which arithmetic on extents relies on, and is an error in ONNX.
Name guardedDivision(Emitter& out, Function function, const Name& x, const Name& y) {
  const Name isZero = out.node("Equal", {y, out.extent(0)});
  const Name dividend = out.node("Where", {isZero, y, x});
  const Name divisor = out.node("Where", {isZero, out.extent(1), y});
  return emitCall(out, function, {dividend, divisor}, ElementType::I64);
}

std::vector<Value> epilogueOperands(const Operation& owner, size_t firstExtra) {
  std::vector<Value> operands(owner.operands().begin() + firstExtra - 1, owner.operands().end());
  operands[0] = {};
  return operands;
}

}  // namespace

FormulaWriter::FormulaWriter(Emitter& out, const Formula& formula, std::vector<Value> operands)
    : out_(out),
      code_(formula.instructions()),
      operands_(std::move(operands)),
      registers_(code_.size()) {
  for (int i = 0; i < std::ssize(code_); ++i) {
    if (code_[i].kind == Instruction::Kind::Operand && !operands_[code_[i].operand]) computed_ = i;
  }
}

FormulaWriter::FormulaWriter(Emitter& out, const Formula& epilogue, const Operation& owner,
                             size_t firstExtra)
    : FormulaWriter(out, epilogue, epilogueOperands(owner, firstExtra)) {}

std::optional<FormulaWriter::Call> FormulaWriter::next(Function function) const {
  std::vector<Call> readers;
  for (int i = 0; i < std::ssize(code_); ++i) {
    const std::span<const int> arguments = code_[i].arguments();
    for (size_t k = 0; k < arguments.size(); ++k) {
      if (arguments[k] == computed_) readers.push_back({i, arguments[arguments.size() - 1 - k]});
    }
  }
  if (readers.size() != 1 || code_[readers[0].result].function != function) return std::nullopt;
  return readers[0];
}

Name FormulaWriter::absorbVector(Function function, const Shape& shape, size_t axis) {
  const std::optional<Call> call = next(function);
  if (!call || code_[call->other].kind != Instruction::Kind::Operand) return {};
  const Value operand = operands_[code_[call->other].operand];
  Shape actual = operand.shape();
  actual.insert(actual.begin(), shape.size() - actual.size(), 1);
  Shape wanted(shape.size(), 1);
  wanted[axis] = shape[axis];
  if (actual != wanted) return {};
  absorb(*call);
  const auto* known = operand.definedBy<ops::Constant>();
  if (known != nullptr && operand.rank() != 1)
    return out_.constant(known->value.reshaped({known->value.size()}), operand.name());
  return out_.reshape(out_[operand], operand.shape(), {shape[axis]});
}

bool FormulaWriter::mayBeZero(int index) const {
  const Instruction& integer = code_[index];
  if (integer.kind == Instruction::Kind::Literal) return integer.literal.integer() == 0;
  if (integer.kind != Instruction::Kind::Operand || !operands_[integer.operand]) return true;
  const auto* known = operands_[integer.operand].definedBy<ops::Constant>();
  if (known == nullptr) return true;
  const std::vector<int64_t> values = known->value.toIntegers();
  return std::count(values.begin(), values.end(), 0) > 0;
}

Name FormulaWriter::get(int index) {
  if (registers_[index].empty()) registers_[index] = emitInstruction(code_[index]);
  return registers_[index];
}

Shape FormulaWriter::shapeOf(int index) const {
  std::vector<Shape> shapes;
  for (const Instruction& instruction : code_.first(index + 1)) {
    Shape shape;
    if (instruction.kind == Instruction::Kind::Operand)
      shape = operands_[instruction.operand] ? operands_[instruction.operand].shape() : rawShape_;
    for (const int argument : instruction.arguments())
      shape = broadcastShapes(shape, shapes[argument]);
    shapes.push_back(std::move(shape));
  }
  return shapes.back();
}

Emitted FormulaWriter::describe(int index) {
  const Instruction& instruction = code_[index];
  if (instruction.kind == Instruction::Kind::Operand && operands_[instruction.operand])
    return emitted(operands_[instruction.operand]);
  return {.type = {instruction.type, shapeOf(index)}, .given = get(index)};
}

Name FormulaWriter::emitInstruction(const Instruction& instruction) {
  if (instruction.kind == Instruction::Kind::Operand) return out_[operands_[instruction.operand]];
  if (instruction.kind == Instruction::Kind::Literal) {
    Tensor literal(instruction.type, {});
    literal.set(0, instruction.literal);
    return out_.constant(literal);
  }
  if (isQuantization(instruction.function)) {
    const std::span<const int> slots = instruction.arguments();
    const std::array in = {describe(slots[0]), describe(slots[1]), describe(slots[2])};
    return emitQuantization(out_, instruction.function, in[0], in[1], in[2]);
  }
  std::vector<Name> arguments;
  for (const int argument : instruction.arguments()) arguments.push_back(get(argument));
  const ElementType type = code_[instruction.arguments().back()].type;
  const bool divides = instruction.function == Function::Div ||
                       instruction.function == Function::Mod ||
                       instruction.function == Function::Rem;
  if (divides && type == ElementType::I64 && mayBeZero(instruction.arguments()[1]))
    return guardedDivision(out_, instruction.function, arguments[0], arguments[1]);
  if (instruction.function == Function::Cast)
    return out_.cast(arguments[0], type, instruction.type);
  return emitCall(out_, instruction.function, arguments, type);
}

Name FormulaWriter::finish(const Name& computed, const Shape& shape) {
  if (code_.empty()) return computed;
  rawShape_ = shape;
  if (computed_ >= 0) registers_[computed_] = computed;
  // An operand that the formula never reads can still widen its result.
  Shape reached;
  for (const Instruction& instruction : code_) {
    if (instruction.kind != Instruction::Kind::Operand) continue;
    const Value operand = operands_[instruction.operand];
    reached = broadcastShapes(reached, operand ? operand.shape() : shape);
  }
  Name result = get(static_cast<int>(code_.size()) - 1);
  if (computed_ >= 0 || reached == shape) return result;
  return out_.node("Expand", {result, out_.extents(shape)});
}

}  // namespace mir::onnx::exporting
