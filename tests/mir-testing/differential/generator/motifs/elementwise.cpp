// Motifs that work on each element.

#include <cmath>
#include <numbers>

#include "generator/motifs.h"

namespace mir::test {
namespace {

using enum ElementType;
using enum Function;

double nearly(Generator& g, double value) {
  return g.oneIn(8) ? value * g.pick({1.01, -1.0, 1.001}) : value;
}

}  // namespace

Value unary(Generator& g, Value x) {
  if (!isFloat(x.element())) return apply(g.pick({Neg, Abs, Sign, Relu, Not}), {x});
  if (g.oneIn(6)) return apply(g.pick({Sqrt, Log, Log1p}), {apply(Abs, {x}) + 0.125});
  if (g.oneIn(8)) return apply(Pow, {x, scalarLike(x, g.pick({2.0, 3.0, 1.0, 0.0, 4.0}))});
  if (g.oneIn(4))
    return apply(g.pick({Sign, Floor, Ceil, Round, Expm1, Sin, Cos, Atan, Asinh, Sqrt}), {x});
  return apply(g.pick({Neg, Abs, Relu, Relu, Exp, Tanh, Erf, Sigmoid, Silu, Gelu, GeluTanh}), {x});
}

Value binary(Generator& g, Value x) {
  const Value other = g.oneIn(8) ? x : g.partner(x);
  if (g.oneIn(8))
    return apply(isFloat(x.element()) ? Div : g.pick({Div, Mod, Rem, And, Xor}),
                 {x, apply(Abs, {other}) + 1});
  const Function function = g.pick({Add, Add, Add, Sub, Mul, Mul, Min, Max});
  return commuted(g, function, x, other);
}

Value scale(Generator& g, Value x) {
  const double factor =
      g.oneIn(8) ? g.pick({0.0, 1.0, 1e-3, 1e3}) : g.pick({2.0, -1.0, 3.0, 0.125, -0.7, 1.5});
  const Value by = withRank(scalarLike(x, factor), g.oneIn(6) ? g.below(x.rank() + 2) : 0);
  return factor != 0 && g.oneIn(3) ? x / by : commuted(g, Mul, x, by);
}

Value selectWhere(Generator& g, Value x) {
  const Function relation = g.pick({Less, LessOrEqual, Equal});
  const Value condition =
      g.oneIn(2) ? g.operand(g.broadcastable(x.shape()), Bool) : apply(relation, {x, g.partner(x)});
  return select(condition, x, g.oneIn(2) ? scalarLike(x, 0) : g.partner(x));
}

Value convert(Generator& g, Value x) {
  const Value other = cast(x, g.pick({F32, F32, F16, BF16, F64, I32, I64, Bool}));
  return other.element() == Bool || g.oneIn(2) ? cast(other, x.element()) : other;
}

Value activation(Generator& g, Value x) {
  x = real(x);
  const Value same = g.oneIn(10) ? g.operand(x.shape(), x.element()) : x;
  if (g.oneIn(3)) return commuted(g, Mul, same, apply(Sigmoid, {scaled(x, nearly(g, 1))}));
  Value curve;
  if (g.oneIn(2)) {
    curve = apply(Erf, {x / nearly(g, std::numbers::sqrt2)});
  } else {
    const Value cube = g.oneIn(2) ? x * x * x : apply(Pow, {x, scalarLike(x, 3)});
    const Value inner = x + cube * nearly(g, 0.044715);
    curve = apply(Tanh, {inner * nearly(g, std::sqrt(2 / std::numbers::pi))});
  }
  curve = curve + nearly(g, 1);
  const double half = nearly(g, 0.5);
  return g.oneIn(2)   ? same * half * curve
         : g.oneIn(2) ? same * curve * half
                      : same * (curve * half);
}

}  // namespace mir::test
