#include "elementwise/functions.h"

#include <cmath>
#include <numbers>
#include <type_traits>
#include <utility>

namespace mir::cpu {
namespace {

using enum Function;

// One row of an argument, held apart from its plane, which the stores could be thought to change.
template <class T>
class Row {
 public:
  Row(const Plane& plane, int64_t row)
      : start_(reinterpret_cast<const T*>(plane.data) + row * plane.row), stride_(plane.column) {}
  T operator[](int64_t column) const { return start_[column * stride_]; }

 private:
  const T* start_;
  int64_t stride_;
};

template <class T, class F>
void mapScalars(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i) {
    const auto mapRow = [&](auto... arguments) {
      using Stored =
          std::conditional_t<std::is_same_v<decltype(F()(arguments[0]...)), bool>, int32_t, T>;
      Stored* to = reinterpret_cast<Stored*>(out.data) + i * out.row;
#pragma GCC unroll 4
      for (int64_t j = 0; j < columns; ++j) to[j] = static_cast<Stored>(F()(arguments[j]...));
    };
    if constexpr (std::is_invocable_v<F, T>) {
      mapRow(Row<T>(in[0], i));
    } else if constexpr (std::is_invocable_v<F, T, T>) {
      mapRow(Row<T>(in[0], i), Row<T>(in[1], i));
    } else {
      mapRow(Row<int32_t>(in[0], i), Row<T>(in[1], i), Row<T>(in[2], i));
    }
  }
}

template <class T, class F>
MapFunction loop(F /*function*/) {
  return mapScalars<T, F>;
}

// clang-format off
template <class T>
MapFunction anyTypeFunction(Function function) {
  switch (function) {
    case Relu: return loop<T>([](T x) { return x < T{0} ? T{0} : x; });
    case Min: return loop<T>([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
    case Max: return loop<T>([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    case Equal: return loop<T>([](T a, T b) { return a == b; });
    case Less: return loop<T>([](T a, T b) { return a < b; });
    case LessOrEqual: return loop<T>([](T a, T b) { return a <= b; });
    case Select: return loop<T>([](int32_t condition, T a, T b) { return condition != 0 ? a : b; });
    default: return nullptr;
  }
}

template <class T>
T logistic(T x) { return 1 / (1 + std::exp(-x)); }

template <class T>
T flooredRemainder(T a, T b) {
  const T rest = std::fmod(a, b);
  if (rest == 0) return std::copysign(T{0}, b);
  return std::signbit(rest) == std::signbit(b) ? rest : rest + b;
}

// The functions that have no vector form.
template <class T>
MapFunction libraryFunction(Function function) {
  switch (function) {
    case Sign: return loop<T>([](T x) { return std::isnan(x) ? x : T((x > 0) - (x < 0)); });
    case Expm1: return loop<T>([](T x) { return std::expm1(x); });
    case Log1p: return loop<T>([](T x) { return std::log1p(x); });
    case Tan: return loop<T>([](T x) { return std::tan(x); });
    case Asin: return loop<T>([](T x) { return std::asin(x); });
    case Acos: return loop<T>([](T x) { return std::acos(x); });
    case Atan: return loop<T>([](T x) { return std::atan(x); });
    case Sinh: return loop<T>([](T x) { return std::sinh(x); });
    case Cosh: return loop<T>([](T x) { return std::cosh(x); });
    case Asinh: return loop<T>([](T x) { return std::asinh(x); });
    case Acosh: return loop<T>([](T x) { return std::acosh(x); });
    case Atanh: return loop<T>([](T x) { return std::atanh(x); });
    case Mod: return loop<T>([](T a, T b) { return flooredRemainder(a, b); });
    case Rem: return loop<T>([](T a, T b) { return std::fmod(a, b); });
    default: return nullptr;
  }
}

MapFunction doubleFunction(Function function) {
  using T = double;
  switch (function) {
    case Neg: return loop<T>([](T x) { return -x; });
    case Abs: return loop<T>([](T x) { return std::abs(x); });
    case Round: return loop<T>([](T x) { return std::nearbyint(x); });
    case Floor: return loop<T>([](T x) { return std::floor(x); });
    case Ceil: return loop<T>([](T x) { return std::ceil(x); });
    case Log: return loop<T>([](T x) { return std::log(x); });
    case Sin: return loop<T>([](T x) { return std::sin(x); });
    case Cos: return loop<T>([](T x) { return std::cos(x); });
    case Pow: return loop<T>([](T a, T b) { return std::pow(a, b); });
    case Sqrt: return loop<T>([](T x) { return std::sqrt(x); });
    case Exp: return loop<T>([](T x) { return std::exp(x); });
    case Tanh: return loop<T>([](T x) { return std::tanh(x); });
    case Erf: return loop<T>([](T x) { return std::erf(x); });
    case Sigmoid: return loop<T>([](T x) { return logistic(x); });
    case Silu: return loop<T>([](T x) { return x * logistic(x); });
    case Gelu: return loop<T>([](T x) { return x / 2 * std::erfc(-x * std::sqrt(0.5)); });
    case GeluTanh: return loop<T>([](T x) { return x * logistic(std::sqrt(8 / std::numbers::pi) * x * (1 + 0.044715 * x * x)); });
    case IsNaN: return loop<T>([](T x) { return std::isnan(x); });
    case Add: return loop<T>([](T a, T b) { return a + b; });
    case Sub: return loop<T>([](T a, T b) { return a - b; });
    case Mul: return loop<T>([](T a, T b) { return a * b; });
    case Div: return loop<T>([](T a, T b) { return a / b; });
    default: break;
  }
  const MapFunction found = libraryFunction<T>(function);
  return found != nullptr ? found : anyTypeFunction<T>(function);
}

// Unsigned arithmetic wraps where signed arithmetic would be undefined.
template <class T>
auto bits(T x) { return static_cast<std::make_unsigned_t<T>>(x); }

template <class T>
bool isNegative(T x) { return std::cmp_less(x, 0); }

template <class T>
T quotient(T a, T b) {
  if (b == 0) return 0;
  return std::cmp_equal(b, -1) ? static_cast<T>(-bits(a)) : a / b;
}

template <class T>
T remainder(T a, T b) { return b == 0 || std::cmp_equal(b, -1) ? 0 : a % b; }

template <class T>
T modulo(T a, T b) {
  const T rest = remainder(a, b);
  return rest != 0 && isNegative(rest) != isNegative(b) ? rest + b : rest;
}

template <class T>
auto power(T base, T exponent) {
  auto result = bits<T>(isNegative(exponent) && bits(base) + 1 > 2 ? 0 : 1);
  auto square = bits(base);
  for (auto rest = bits(exponent); rest != 0; rest /= 2, square *= square) result *= rest % 2 == 1 ? square : 1;
  return result;
}

template <class T>
MapFunction integerFunction(Function function) {
  static constexpr unsigned kBits = 8 * sizeof(T);
  switch (function) {
    case Neg: return loop<T>([](T x) { return -bits(x); });
    case Abs: return loop<T>([](T x) { return isNegative(x) ? -bits(x) : bits(x); });
    case Sign: return loop<T>([](T x) { return int{x > 0} - int{isNegative(x)}; });
    case Not: return loop<T>([](T x) { return ~x; });
    case Add: return loop<T>([](T a, T b) { return bits(a) + bits(b); });
    case Sub: return loop<T>([](T a, T b) { return bits(a) - bits(b); });
    case Mul: return loop<T>([](T a, T b) { return bits(a) * bits(b); });
    case Div: return loop<T>([](T a, T b) { return quotient(a, b); });
    case Mod: return loop<T>([](T a, T b) { return modulo(a, b); });
    case Rem: return loop<T>([](T a, T b) { return remainder(a, b); });
    case Pow: return loop<T>([](T a, T b) { return power(a, b); });
    case And: return loop<T>([](T a, T b) { return a & b; });
    case Or: return loop<T>([](T a, T b) { return a | b; });
    case Xor: return loop<T>([](T a, T b) { return a ^ b; });
    case ShiftLeft: return loop<T>([](T a, T b) { return bits(b) < kBits ? bits(a) << b : 0; });
    case ShiftRight: return loop<T>([](T a, T b) { return bits(b) < kBits ? a >> b : a >> (kBits - 1) >> 1; });
    default: return anyTypeFunction<T>(function);
  }
}
// clang-format on

}  // namespace

MapFunction findFunction(const InstructionSet& isa, Function function, ElementType lane) {
  if (lane == ElementType::F64) return doubleFunction(function);
  if (lane == ElementType::I64) return integerFunction<int64_t>(function);
  if (lane == ElementType::U64) return integerFunction<uint64_t>(function);
  const bool onFloats = lane == ElementType::F32;
  const MapFunction vectorised =
      onFloats ? isa.floatFunction(function) : isa.integerFunction(function);
  if (vectorised != nullptr) return vectorised;
  return onFloats ? libraryFunction<float>(function) : integerFunction<int32_t>(function);
}

}  // namespace mir::cpu
