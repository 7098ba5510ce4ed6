#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "mir/element_type.h"

namespace mir {

/// The elementwise functions. docs/ir.md defines their edge cases.
enum class Function : uint8_t {
  // clang-format off
  Neg, Abs, Sign, Relu, Floor, Ceil, Round, Sqrt, Exp, Expm1, Log, Log1p,
  Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh,
  Erf, Sigmoid, Silu, Gelu, GeluTanh, IsNaN, Not,
  Add, Sub, Mul, Div, Mod, Rem, Pow, Min, Max, Equal, Less, LessOrEqual,
  And, Or, Xor, ShiftLeft, ShiftRight,
  Select, Cast, Quantize, Dequantize,
  // clang-format on
};

std::string_view nameOf(Function function);
size_t arityOf(Function function);

/// Limits that let kernels keep a formula's state on the stack.
inline constexpr size_t kMaxFormulaLength = 64;
inline constexpr size_t kMaxFormulaOperands = 12;

/// One register of a Formula.
struct Instruction {
  enum class Kind : uint8_t { Operand, Literal, Call };

  Kind kind = Kind::Operand;
  ElementType type = ElementType::F32;  ///< The result is rounded to this type.
  int operand = 0;
  Scalar literal = {};
  Function function = Function::Cast;
  std::array<int, 3> argumentSlots = {};

  /// The earlier registers that a Call reads.
  std::span<const int> arguments() const {
    return {argumentSlots.data(), kind == Kind::Call ? arityOf(function) : 0};
  }
  bool operator==(const Instruction&) const = default;
};

/// A straight-line program from one element of each operand to one element of the result, which
/// is its last register. It is the body of an elementwise region, and of every epilogue.
///
/// In an epilogue, operand 0 is the owner's raw result, and an empty formula changes nothing.
class Formula {
 public:
  /// Each of these returns a register, reusing an equal one.
  int operand(int index, ElementType type);
  int literal(Scalar value, ElementType type);
  int call(Function function, std::span<const int> arguments);
  int cast(int argument, ElementType to);
  /// Appends `other`, reading register `operands[i]` wherever it reads operand i.
  int inlineCall(const Formula& other, std::span<const int> operands);

  /// Only the registers that `result` needs, ending with it.
  Formula endingAt(int result) const;
  /// What is left to do once register `start` is known, with that as operand 0. Nothing that is
  /// left may read the old operand 0.
  Formula startingAt(int start) const;

  std::span<const Instruction> instructions() const { return instructions_; }
  bool empty() const { return instructions_.empty(); }
  ElementType resultType() const { return instructions_.back().type; }

  bool operator==(const Formula&) const = default;

 private:
  int append(const Instruction& instruction);

  std::vector<Instruction> instructions_;
};

/// Lets a kernel do the start of an epilogue itself. If the only use of operand 0 is
/// `function(operand 0)` or a commutative `function(operand 0, operand k)`, gives k (0 for a unary
/// function) and the epilogue that remains.
struct PeeledCall {
  int operand = 0;
  Formula rest;
};
std::optional<PeeledCall> peel(const Formula& epilogue, Function function);

}  // namespace mir
