#include "codegen/functions.h"

#include "codegen/source.h"
#include "mir/support/format.h"

namespace mir::cuda {
namespace {

using enum Function;

// Expressions in x, y and z, of type T. For integers, a and b are the bits of x and y.
struct Definition {
  Function function;
  std::string_view onReals;
  std::string_view onIntegers = {};
  std::string_view onBools = onIntegers;
};

// clang-format off
constexpr auto kDefinitions = std::to_array<Definition>({
    {Neg, "-x", "0 - a"},
    {Abs, "fabs(x)", "isNegative(x) ? 0 - a : a"},
    {Sign, "x > 0 ? 1 : x < 0 ? -1 : x + 0", "isNegative(x) ? -1 : x != 0"},
    {Relu, "x < 0 ? 0 : x", "isNegative(x) ? 0 : x"},
    {Floor, "floor(x)"},
    {Ceil, "ceil(x)"},
    {Round, "rint(x)"},
    {Sqrt, "sqrt(x)"},
    {Exp, "exp(x)"},
    {Expm1, "expm1(x)"},
    {Log, "log(x)"},
    {Log1p, "log1p(x)"},
    {Sin, "sin(x)"},
    {Cos, "cos(x)"},
    {Tan, "tan(x)"},
    {Asin, "asin(x)"},
    {Acos, "acos(x)"},
    {Atan, "atan(x)"},
    {Sinh, "sinh(x)"},
    {Cosh, "cosh(x)"},
    {Tanh, "tanh(x)"},
    {Asinh, "asinh(x)"},
    {Acosh, "acosh(x)"},
    {Atanh, "atanh(x)"},
    {Erf, "erf(x)"},
    {Sigmoid, "1 / (1 + exp(-x))"},
    {Silu, "x / (1 + exp(-x))"},
    {Gelu, "T(0.5) * x * erfc(x * T(-0.70710678118654752440))"},
    {GeluTanh, "x / (1 + exp(T(-1.59576912160573071176) * (x + T(0.044715) * x * x * x)))"},
    {IsNaN, "x != x"},
    {Not, {}, "~a", "!x"},
    {Add, "x + y", "a + b"},
    {Sub, "x - y", "a - b"},
    {Mul, "x * y", "a * b"},
    {Div, "x / y", "y == 0 ? 0 : isMinusOne(y) ? 0 - a : x / y"},
    {Mod, "flooredRemainder(fmod(x, y), y)", "flooredRemainder(remainderOf(x, y), y)"},
    {Rem, "fmod(x, y)", "remainderOf(x, y)"},
    {Pow, "pow(x, y)", "integerPower(x, y)"},
    {Min, "x < y || x != x ? x : y", "x < y ? x : y"},
    {Max, "x > y || x != x ? x : y", "x > y ? x : y"},
    {Equal, "x == y", "x == y"},
    {Less, "x < y", "x < y"},
    {LessOrEqual, "x <= y", "x <= y"},
    {And, {}, "a & b"},
    {Or, {}, "a | b"},
    {Xor, {}, "a ^ b"},
    {ShiftLeft, {}, "u64(y) < 8 * sizeof(T) ? a << b : 0"},
    {ShiftRight, {}, "u64(y) < 8 * sizeof(T) ? x >> b : isNegative(x) ? T(-1) : 0"},
    {Select, "x ? y : z", "x ? y : z"},
});
// clang-format on

std::string_view expressionOf(Function function, ElementType type) {
  if (function == Gelu && type == ElementType::F16) return "geluForHalf(x)";
  for (const Definition& definition : kDefinitions) {
    if (definition.function != function) continue;
    if (isFloat(type)) return definition.onReals;
    return isInteger(type) ? definition.onIntegers : definition.onBools;
  }
  return {};
}

}  // namespace

std::optional<std::string> defineFunction(std::string_view name, Function function,
                                          ElementType type) {
  const std::string_view expression = expressionOf(function, type);
  if (expression.empty()) return std::nullopt;
  const std::string value = fmt::format("Value<{}>", typeName(type));
  const size_t arity = arityOf(function);
  std::string parameters = (function == Select ? "bool" : value) + " x";
  for (size_t i = 1; i < arity; ++i) parameters += fmt::format(", {} {}", value, "xyz"[i]);
  std::string locals = fmt::format("  [[maybe_unused]] typedef {} T;\n", value);
  if (!isFloat(type)) {
    locals += "  [[maybe_unused]] const auto a = bitsOf(x);\n";
    if (arity > 1) locals += "  [[maybe_unused]] const auto b = bitsOf(y);\n";
  }
  return fmt::format("DEVICE auto {}({}) {{\n{}  return {};\n}}\n", name, parameters, locals,
                     expression);
}

}  // namespace mir::cuda
