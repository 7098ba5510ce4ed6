// Conditions and counts. A shape that rounding could change can't be compared, so these compare
// only floats that no arithmetic has touched.

#include "generator/motifs.h"
#include "mir/ir/axes.h"

namespace mir::test {
namespace {

using enum ElementType;
using enum Function;

Value countTrue(Value mask) {
  const Axes all = identityPermutation(mask.rank());
  return reshape(reduce(ops::Reduction::Sum, cast(mask, I64), all), {});
}

Value anyInteger(Generator& g, Value x) {
  if (g.oneIn(2)) {
    if (const Value trip = g.scope().trip()) return trip;
  }
  if (x.rank() > 0 && g.oneIn(4)) return dimValue(g.graph(), g.pick(x.shape()));
  if (g.oneIn(3)) return countTrue(exactMask(g, x.shape(), x));
  return apply(Abs, {g.exactOperand({}, I64)});
}

}  // namespace

Value exactMask(Generator& g, const Shape& shape, Value x) {
  if (g.oneIn(3)) return g.exactOperand(shape, Bool);
  const bool isUsable = x.shape() == shape && g.scope().isExact(x);
  const Value compared = isUsable ? x : g.exactOperand(shape, x.element());
  if (g.oneIn(g.recipe().manyEmpty ? 2 : 12)) return less(compared, compared);
  const Value threshold = g.exactOperand({}, x.element());
  return commuted(g, g.pick({Less, LessOrEqual}), compared, threshold);
}

Value exactCount(Generator& g, const Dim& most, Value x) {
  const Value any = anyInteger(g, x);
  if (g.oneIn(2)) return apply(Mod, {any, dimValue(g.graph(), most + 1)});
  return minimum(apply(Relu, {any}), dimValue(g.graph(), most));
}

Value exactCondition(Generator& g, Value x) {
  if (g.oneIn(2)) return exactMask(g, {}, x);
  const Value any = anyInteger(g, x);
  return less(any, dimValue(g.graph(), 1 + g.below(4)));
}

}  // namespace mir::test
