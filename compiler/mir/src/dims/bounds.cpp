// Proving inequalities between Dims. Every answer is sound, and none is promised.

#include <algorithm>
#include <cmath>
#include <limits>

#include "dims/algebra.h"
#include "mir/dims/limits.h"

namespace mir {
namespace {

using Kind = DimAtom::Kind;

constexpr long double kInfinity = std::numeric_limits<long double>::infinity();
constexpr int kMaxCaseSplits = 4;

long double times(long double a, long double b) { return a == 0 || b == 0 ? 0 : a * b; }

Interval operator*(const Interval& a, const Interval& b) {
  const auto [low, high] = std::minmax(
      {times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

Interval quotientRange(const Interval& a, const Interval& b) {
  if (b.low == b.high) return {std::floor(a.low / b.low), std::floor(a.high / b.low)};
  if (a.low >= 0 && b.low >= 0) return {0, a.high};
  return {-kInfinity, kInfinity};
}

// One attempt at a proof, which gives up rather than try too many cases.
class Prover {
 public:
  bool isNonNegative(const Dim& dim, int splits = kMaxCaseSplits) {
    const Interval range = rangeOf(dim);
    if (range.low >= 0) return true;
    if (range.high < 0 || splits == 0) return false;
    const std::span<const DimTerm> terms = DimAlgebra::terms(dim);
    return std::any_of(terms.begin(), terms.end(), [&](const DimTerm& term) {
      return term.factors.size() == 1 && term.factors[0]->kind != Kind::Symbol &&
             (termsLeft_ -= std::ssize(terms)) > 0 &&
             holdsByCases(dim - DimAlgebra::sum({term}), term.coefficient, *term.factors[0],
                          splits - 1);
    });
  }

 private:
  // Tries to prove rest + coefficient * atom >= 0 by looking inside the atom.
  bool holdsByCases(const Dim& rest, int64_t coefficient, const DimAtom& atom, int splits) {
    const std::vector<Dim>& arguments = atom.arguments;
    if (atom.kind == Kind::FloorDiv) {
      // x - (k - 1) <= k * div(x, k) <= x, and the sum is an integer, so exceeding -1 is enough.
      const std::optional<int64_t> k = arguments[1].constant();
      if (!k) return false;
      const Dim bound = coefficient > 0 ? arguments[0] - (*k - 1) : arguments[0];
      return isNonNegative(rest * *k + bound * coefficient + (*k - 1), splits);
    }
    const auto holdsFor = [&](const Dim& value) {
      return isNonNegative(rest + value * coefficient, splits);
    };
    // The atom equals one of its arguments; on one side, each argument also bounds it.
    const bool anyWillDo = atom.kind == (coefficient > 0 ? Kind::Max : Kind::Min);
    return anyWillDo ? std::any_of(arguments.begin(), arguments.end(), holdsFor)
                     : std::all_of(arguments.begin(), arguments.end(), holdsFor);
  }

  int64_t termsLeft_ = 1024;
};

}  // namespace

Interval rangeOf(const Dim& dim) {
  const auto constant = static_cast<long double>(DimAlgebra::constantTerm(dim));
  Interval total = {constant, constant};
  for (const DimTerm& term : DimAlgebra::terms(dim)) {
    const auto coefficient = static_cast<long double>(term.coefficient);
    Interval range = {coefficient, coefficient};
    for (const AtomPointer& factor : term.factors) range = range * factor->range;
    total = {total.low + range.low, total.high + range.high};
  }
  return total;
}

Interval rangeOf(Kind kind, std::span<const Dim> arguments) {
  if (kind == Kind::Symbol) return {0, kInfinity};
  Interval range = rangeOf(arguments[0]);
  if (kind == Kind::FloorDiv) return quotientRange(range, rangeOf(arguments[1]));
  for (const Dim& argument : arguments.subspan(1)) {
    const Interval next = rangeOf(argument);
    range.low = kind == Kind::Max ? std::max(range.low, next.low) : std::min(range.low, next.low);
    range.high =
        kind == Kind::Min ? std::min(range.high, next.high) : std::max(range.high, next.high);
  }
  return range;
}

bool provablyAtMost(const Dim& a, const Dim& b) {
  if (a == b || rangeOf(a).high <= rangeOf(b).low) return true;
  if (a.isConstant() && b.isConstant()) return false;
  try {
    return Prover().isNonNegative(b - a);
  } catch (const DimLimitError&) {
    return false;  // The proof needs larger numbers or formulas than its claim does.
  }
}

}  // namespace mir
