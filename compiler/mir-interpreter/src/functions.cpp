#include "functions.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "mir/ir/quantization.h"
#include "mir/support/format.h"

namespace mir::reference {
namespace {

using enum Function;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double geluTanh(double x) {
  // 0.5 * (1 + tanh(u)) is sigmoid(2u), which doesn't cancel for negative u.
  return x * sigmoid(2 * std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x));
}

double flooredRemainder(double x, double y) {
  const double remainder = std::fmod(x, y);
  if (remainder == 0) return std::copysign(0.0, y);
  return (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

double onReals(Function function, double x, double y) {
  // clang-format off
  switch (function) {
    case Neg: return -x;
    case Abs: return std::abs(x);
    case Sign: return x == 0 || std::isnan(x) ? x + 0.0 : std::copysign(1.0, x);
    case Relu: return x < 0 ? 0 : x;
    case Floor: return std::floor(x);
    case Ceil: return std::ceil(x);
    case Round: return std::nearbyint(x);
    case Sqrt: return std::sqrt(x);
    case Exp: return std::exp(x);
    case Expm1: return std::expm1(x);
    case Log: return std::log(x);
    case Log1p: return std::log1p(x);
    case Sin: return std::sin(x);
    case Cos: return std::cos(x);
    case Tan: return std::tan(x);
    case Asin: return std::asin(x);
    case Acos: return std::acos(x);
    case Atan: return std::atan(x);
    case Sinh: return std::sinh(x);
    case Cosh: return std::cosh(x);
    case Tanh: return std::tanh(x);
    case Asinh: return std::asinh(x);
    case Acosh: return std::acosh(x);
    case Atanh: return std::atanh(x);
    case Erf: return std::erf(x);
    case Sigmoid: return sigmoid(x);
    case Silu: return x * sigmoid(x);
    case Gelu: return 0.5 * x * std::erfc(-x / std::numbers::sqrt2);
    case GeluTanh: return geluTanh(x);
    case Add: return x + y;
    case Sub: return x - y;
    case Mul: return x * y;
    case Div: return x / y;
    case Mod: return flooredRemainder(x, y);
    case Rem: return std::fmod(x, y);
    case Pow: return std::pow(x, y);
    case Min: return x < y || std::isnan(x) ? x : y;
    case Max: return x > y || std::isnan(x) ? x : y;
    default: fail("{} is not defined for floats", nameOf(function));
  }
  // clang-format on
}

template <class Integer>
uint64_t power(Integer base, Integer exponent) {
  if (std::cmp_less(exponent, 0) && base != 1 && !std::cmp_equal(base, -1)) return 0;
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return result;
}

// Arithmetic is on unsigned bits, which wrap; `Integer` gives comparisons and divisions their sign.
template <class Integer>
uint64_t onIntegers(Function function, ElementType type, Integer x, Integer y) {
  const auto a = static_cast<uint64_t>(x);
  const auto b = static_cast<uint64_t>(y);
  const bool isNegative = std::cmp_less(x, 0);
  const bool byMinusOne = std::cmp_equal(y, -1);
  const auto remainder = [&] { return y == 0 || byMinusOne ? 0 : x % y; };
  // clang-format off
  switch (function) {
    case Neg: return -a;
    case Abs: return isNegative ? -a : a;
    case Sign: return isNegative ? -1 : std::min<uint64_t>(a, 1);
    case Relu: return isNegative ? 0 : a;
    case Not: return type == ElementType::Bool ? a ^ 1 : ~a;
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: if (y == 0) return 0; return byMinusOne ? -a : x / y;
    case Mod: return remainder() + (remainder() != 0 && isNegative != std::cmp_less(y, 0) ? b : 0);
    case Rem: return remainder();
    case Pow: return power(x, y);
    case Min: return std::min(x, y);
    case Max: return std::max(x, y);
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case ShiftLeft: return b < 64 ? a << b : 0;
    case ShiftRight: if (b < 64) return x >> b; return isNegative ? -1 : 0;
    default: fail("{} is not defined for integers", nameOf(function));
  }
  // clang-format on
}

template <class Number>
std::optional<bool> compare(Function function, Number x, Number y) {
  if (function == Equal) return x == y;
  if (function == Less) return x < y;
  if (function == LessOrEqual) return x <= y;
  return std::nullopt;
}

template <class Integer>
Scalar applyToIntegers(Function function, ElementType type, Integer x, Integer y) {
  if (const std::optional<bool> answer = compare(function, x, y))
    return Scalar::ofInteger(*answer ? 1 : 0);
  return Scalar::ofInteger(static_cast<int64_t>(onIntegers(function, type, x, y)));
}

}  // namespace

Scalar applyFunction(Function function, ElementType type, std::span<const Scalar> arguments) {
  const Scalar x = arguments.front();
  const Scalar y = arguments.back();
  if (function == Select) return x.integer() != 0 ? arguments[1] : y;
  if (type == ElementType::U64)
    return applyToIntegers<uint64_t>(function, type, x.integer(), y.integer());
  if (!isFloat(type)) return applyToIntegers(function, type, x.integer(), y.integer());
  const std::optional<bool> answer =
      function == IsNaN ? std::isnan(x.real()) : compare(function, x.real(), y.real());
  return answer ? Scalar::ofInteger(*answer ? 1 : 0)
                : Scalar::ofReal(onReals(function, x.real(), y.real()));
}

// Each step is rounded to f32, as ONNX's own are.
Scalar applyQuantization(Function function, ElementType type, std::span<const Scalar> arguments) {
  const auto scale = static_cast<float>(arguments[1].real());
  const auto zeroPoint = static_cast<float>(arguments[2].integer());
  if (function == Dequantize)
    return Scalar::ofReal((static_cast<float>(arguments[0].integer()) - zeroPoint) * scale);
  const double steps = std::nearbyint(static_cast<float>(arguments[0].real()) / scale) + zeroPoint;
  if (std::isnan(steps)) return Scalar::ofInteger(0);
  const auto [lowest, highest] = rangeOf(type);
  return Scalar::ofInteger(static_cast<int64_t>(std::clamp(steps, lowest, highest)));
}

}  // namespace mir::reference
