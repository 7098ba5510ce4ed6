// Motifs with integers that overflow, or that a float can't hold.

#include "generator/motifs.h"

namespace mir::test {
namespace {

using enum ElementType;
using enum Function;

Value integerLike(Value like, int64_t value) {
  return constant(like.graph(), Tensor::ofIntegers(like.element(), {}, {&value, 1}));
}

Value extremeLike(Generator& g, Value like) {
  return integerLike(like, extremeInteger(g, like.element()));
}

int64_t hugeExtent(Generator& g) {
  return g.pick<int64_t>(
      {INT64_MAX, INT64_MAX, INT64_MAX - 1, INT32_MAX, (1LL << 24) + 1, (1LL << 53) + 1});
}

// A formula of the extent in which a huge number takes part.
Dim hugeFormula(Generator& g, const Dim& extent) {
  const int64_t huge = hugeExtent(g);
  if (g.oneIn(4)) return Dim(huge) - extent;
  if (g.oneIn(3)) return max(extent - huge, -extent);
  return g.oneIn(2) ? floorDiv(Dim(huge), extent + 1) : extent * (huge / 4096);
}

}  // namespace

Value wrapAround(Generator& g, Value x) {
  const Function function =
      g.pick({Add, Sub, Mul, Div, Mod, Rem, Pow, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight});
  if (g.oneIn(6)) return apply(function, {x, integerLike(x, g.pick({-1, 0, 1, 2, 3}))});
  if (g.oneIn(2)) return commuted(g, function, x, extremeLike(g, x));
  // A new operand, because the rules take n / n to be 1 for an extent that may be 0.
  return commuted(g, function, x, g.weight(g.broadcastable(x.shape()), x.element()));
}

// Neighbours that become equal as floats.
Value compareClosely(Generator& g, Value x) {
  const Value other = g.oneIn(2) ? extremeLike(g, x) : x + 1;
  const Value holds = commuted(g, g.pick({Less, LessOrEqual, Equal}), x, other);
  return g.oneIn(2) ? cast(holds, x.element()) : select(holds, x, g.partner(x));
}

Value convertInteger(Generator& g, Value x) {
  const Value other = cast(x, g.pick({I64, I32, I16, I8, U64, U32, U8, F64, F32, F16, Bool}));
  if (isInteger(other.element()) && g.oneIn(2)) return other;
  return cast(other, g.pick({x.element(), x.element(), I64, I32}));
}

// Exporters write "to the end" as the largest integer, and some write a step that way too.
Value cutWithoutBound(Generator& g, Value x) {
  const int64_t axis = g.axisOf(x);
  const Dim& whole = x.extent(axis);
  const int64_t huge = hugeExtent(g);
  if (g.oneIn(3)) return slice(x, axis, 0, min(whole, huge));
  if (g.oneIn(2)) return slice(x, axis, whole - 1, min(whole, 1), -huge);
  return slice(x, axis, 0, g.oneIn(2) ? min(whole, 1) : -floorDiv(-whole, huge), huge);
}

// Arithmetic on a shape, which the rules fold into extents although it may wrap around.
Value computeWithExtents(Generator& g, Value x) {
  need(x.rank() > 0);
  Shape extents = x.shape();
  if (g.oneIn(3)) extents.back() = hugeFormula(g, extents.back());
  g.symbols().largest(extents.back());  // Throws if the formula itself overflows.
  Value y = dims(g.graph(), extents, {x.rank()});
  if (g.oneIn(5)) y = cast(y, I32);
  for (int64_t count = 1 + g.below(2); count > 0; --count) {
    const Function function = g.pick({Add, Sub, Mul, Div, Mod, Rem, Min, Max});
    y = g.oneIn(5) ? compareClosely(g, y) : commuted(g, function, y, extremeLike(g, y));
  }
  return y;
}

}  // namespace mir::test
