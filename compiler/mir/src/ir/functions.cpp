#include "mir/ir/functions.h"

#include <cmath>

#include "mir/support/format.h"

namespace mir {
namespace {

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
  // A constructor, so that a row can't leave a column out.
  constexpr FunctionInfo(Function function, std::string_view name, size_t arity, Accepts accepts,
                         Accuracy accuracy, int traits = kPlain)
      : function(function),
        name(name),
        arity(arity),
        accepts(accepts),
        accuracy(accuracy),
        traits(traits) {}

  Function function;
  std::string_view name;
  size_t arity;
  Accepts accepts;
  Accuracy accuracy;
  int traits;
};

using enum Accuracy;

constexpr auto kFunctions = std::to_array<FunctionInfo>({
    {Function::Neg, "Neg", 1, kNumbers, Exact},
    {Function::Abs, "Abs", 1, kNumbers, Exact},
    {Function::Sign, "Sign", 1, kNumbers, Exact},
    {Function::Relu, "Relu", 1, kNumbers, Exact},
    {Function::Floor, "Floor", 1, kFloats, Exact},
    {Function::Ceil, "Ceil", 1, kFloats, Exact},
    {Function::Round, "Round", 1, kFloats, Exact},
    {Function::Sqrt, "Sqrt", 1, kFloats, CorrectlyRounded},
    {Function::Exp, "Exp", 1, kFloats, Relative},
    {Function::Expm1, "Expm1", 1, kFloats, Absolute},
    {Function::Log, "Log", 1, kFloats, Relative},
    {Function::Log1p, "Log1p", 1, kFloats, Absolute},
    {Function::Sin, "Sin", 1, kFloats, Absolute},
    {Function::Cos, "Cos", 1, kFloats, Absolute},
    {Function::Tan, "Tan", 1, kFloats, Relative},
    {Function::Asin, "Asin", 1, kFloats, Relative},
    {Function::Acos, "Acos", 1, kFloats, Relative},
    {Function::Atan, "Atan", 1, kFloats, Relative},
    {Function::Sinh, "Sinh", 1, kFloats, Relative},
    {Function::Cosh, "Cosh", 1, kFloats, Relative},
    {Function::Tanh, "Tanh", 1, kFloats, Absolute},
    {Function::Asinh, "Asinh", 1, kFloats, Relative},
    {Function::Acosh, "Acosh", 1, kFloats, Relative},
    {Function::Atanh, "Atanh", 1, kFloats, Relative},
    {Function::Erf, "Erf", 1, kFloats, Absolute},
    {Function::Sigmoid, "Sigmoid", 1, kFloats, Absolute},
    {Function::Silu, "Silu", 1, kFloats, RelativeToArgument},
    {Function::Gelu, "Gelu", 1, kFloats, RelativeToArgument},
    {Function::GeluTanh, "GeluTanh", 1, kFloats, RelativeToArgument},
    {Function::IsNaN, "IsNaN", 1, kFloats, Exact, kGivesBool},
    {Function::Not, "Not", 1, kBits, Exact},
    {Function::Add, "Add", 2, kNumbers, CorrectlyRounded, kCommutes},
    {Function::Sub, "Sub", 2, kNumbers, CorrectlyRounded},
    {Function::Mul, "Mul", 2, kNumbers, CorrectlyRounded, kCommutes},
    {Function::Div, "Div", 2, kNumbers, CorrectlyRounded},
    {Function::Mod, "Mod", 2, kNumbers, CorrectlyRounded},
    {Function::Rem, "Rem", 2, kNumbers, Exact},
    {Function::Pow, "Pow", 2, kNumbers, ThroughLogarithm},
    {Function::Min, "Min", 2, kAny, Exact, kCommutes},
    {Function::Max, "Max", 2, kAny, Exact, kCommutes},
    {Function::Equal, "Equal", 2, kAny, Exact, kCommutes | kGivesBool},
    {Function::Less, "Less", 2, kNumbers, Exact, kGivesBool},
    {Function::LessOrEqual, "LessOrEqual", 2, kNumbers, Exact, kGivesBool},
    {Function::And, "And", 2, kBits, Exact, kCommutes},
    {Function::Or, "Or", 2, kBits, Exact, kCommutes},
    {Function::Xor, "Xor", 2, kBits, Exact, kCommutes},
    {Function::ShiftLeft, "ShiftLeft", 2, kIntegers, Exact},
    {Function::ShiftRight, "ShiftRight", 2, kIntegers, Exact},
    {Function::Select, "Select", 3, kAny, Exact},
    {Function::Cast, "Cast", 1, kAny, CorrectlyRounded},
    {Function::Quantize, "Quantize", 3, kIntegers, Exact},
    {Function::Dequantize, "Dequantize", 3, kIntegers, Relative},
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

// Both take (x, scale, zero point).
ElementType resultOfQuantization(Function function, std::span<const ElementType> arguments) {
  const bool quantizes = function == Function::Quantize;
  const ElementType integers = arguments[2];
  const int mostBits = quantizes ? 16 : 32;
  if (!isInteger(integers) || bitsOf(integers) > mostBits || integers == ElementType::U32)
    fail("the zero point of {} can't have type {}", nameOf(function), nameOf(integers));
  const ElementType from = quantizes ? ElementType::F32 : integers;
  if (arguments[0] != from || arguments[1] != ElementType::F32) {
    fail("{} takes {} and a scale of f32, not {} and {}", nameOf(function), nameOf(from),
         nameOf(arguments[0]), nameOf(arguments[1]));
  }
  return quantizes ? integers : ElementType::F32;
}

}  // namespace

std::string_view nameOf(Function function) { return infoOf(function).name; }
size_t arityOf(Function function) { return infoOf(function).arity; }
bool isCommutative(Function function) { return (infoOf(function).traits & kCommutes) != 0; }
Accuracy accuracyOf(Function function) { return infoOf(function).accuracy; }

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
  if (isQuantization(function)) return resultOfQuantization(function, arguments);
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

Function combinerOf(ops::Reduction kind) {
  if (kind == ops::Reduction::Product) return Function::Mul;
  if (kind == ops::Reduction::Min) return Function::Min;
  if (kind == ops::Reduction::Max) return Function::Max;
  return Function::Add;
}

Scalar identityOf(ops::Reduction kind, ElementType type) {
  if (kind != ops::Reduction::Min && kind != ops::Reduction::Max) {
    const int64_t neutral = kind == ops::Reduction::Product ? 1 : 0;
    return castScalar(Scalar::ofInteger(neutral), ElementType::I64, type);
  }
  const bool wantsLargest = kind == ops::Reduction::Min;
  if (isFloat(type)) return Scalar::ofReal(wantsLargest ? HUGE_VAL : -HUGE_VAL);
  const uint64_t smallest = isSigned(type) ? uint64_t{1} << (bitsOf(type) - 1) : 0;
  const uint64_t bits = wantsLargest ? ~smallest : smallest;
  return roundScalar(type, Scalar::ofInteger(static_cast<int64_t>(bits)));
}

}  // namespace mir
