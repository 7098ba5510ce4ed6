// The canonical form of a Dim, and its arithmetic.

#include <algorithm>
#include <cmath>

#include "dims/algebra.h"
#include "mir/dims/limits.h"
#include "mir/dims/logic.h"
#include "mir/support/format.h"

namespace mir {
namespace {

using Kind = DimAtom::Kind;

[[noreturn]] void failTooComplex() {
  throw DimLimitError(
      "a size depends on the inputs in too complex a way; fix the dimensions with --dim");
}

[[noreturn]] void failOverflow(int64_t a, char operation, int64_t b) {
  throw DimLimitError(fmt::format("a size is too large: {} {} {} overflows", a, operation, b));
}

bool atomBefore(const AtomPointer& a, const AtomPointer& b) {
  return std::is_lt(DimAlgebra::compare(*a, *b));
}

// Higher degrees come first, so that multiplying by a monomial keeps the order.
std::strong_ordering compareMonomials(const DimTerm& a, const DimTerm& b) {
  auto order = b.factors.size() <=> a.factors.size();
  for (size_t i = 0; std::is_eq(order) && i < a.factors.size(); ++i) {
    order = DimAlgebra::compare(*a.factors[i], *b.factors[i]);
  }
  return order;
}

std::vector<DimTerm> allTerms(const Dim& dim) {
  std::vector<DimTerm> terms(DimAlgebra::terms(dim).begin(), DimAlgebra::terms(dim).end());
  if (DimAlgebra::constantTerm(dim) != 0) terms.push_back({DimAlgebra::constantTerm(dim), {}});
  return terms;
}

size_t complexityOf(std::span<const DimTerm> terms) {
  size_t complexity = 1;
  for (const DimTerm& term : terms) {
    for (const AtomPointer& factor : term.factors) complexity += factor->complexity;
  }
  return complexity;
}

std::optional<DimTerm> divideTerms(const DimTerm& a, const DimTerm& b) {
  const int64_t coefficient = floorQuotient(a.coefficient, b.coefficient);
  if (checkedMultiply(coefficient, b.coefficient) != a.coefficient) return std::nullopt;
  DimTerm quotient = {coefficient, {}};
  std::set_difference(a.factors.begin(), a.factors.end(), b.factors.begin(), b.factors.end(),
                      std::back_inserter(quotient.factors), atomBefore);
  if (quotient.factors.size() + b.factors.size() != a.factors.size()) return std::nullopt;
  return quotient;
}

Dim floorDivByPositive(const Dim& a, int64_t divisor) {
  // Whole multiples of the divisor move outside, which makes the form canonical.
  std::vector<DimTerm> whole;
  std::vector<DimTerm> rest;
  for (const DimTerm& term : allTerms(a)) {
    const int64_t quotient = floorQuotient(term.coefficient, divisor);
    const int64_t remainder =
        term.coefficient % divisor + (term.coefficient % divisor < 0 ? divisor : 0);
    if (remainder != 0 && !term.factors.empty()) {
      rest.push_back(term);
      continue;
    }
    whole.push_back({quotient, term.factors});
    rest.push_back({remainder, term.factors});
  }
  Dim outside = DimAlgebra::sum(std::move(whole));
  const Dim inside = DimAlgebra::sum(std::move(rest));
  if (inside.isConstant()) return outside;

  // div(div(x, k) + c, m) is div(x + c * k, k * m), so a chain of strided layers stays flat.
  const int64_t offset = DimAlgebra::constantTerm(inside);
  const Dim variable = inside - offset;
  if (const DimAtom* inner = DimAlgebra::loneAtom(variable);
      inner != nullptr && inner->kind == Kind::FloorDiv && inner->arguments[1].isConstant()) {
    const Dim& step = inner->arguments[1];
    const bool fits = *step.constant() <= INT64_MAX / 2 / divisor;
    if (fits) return outside + floorDiv(inner->arguments[0] + step * offset, step * divisor);
  }
  return outside + DimAlgebra::atom(Kind::FloorDiv, {inside, divisor});
}

// Appends `dim`, or its arguments if it is itself an atom of the associative `kind`.
void flatten(Kind kind, const Dim& dim, std::vector<Dim>& into) {
  const DimAtom* atom = DimAlgebra::loneAtom(dim);
  if (atom != nullptr && atom->kind == kind) {
    into.insert(into.end(), atom->arguments.begin(), atom->arguments.end());
  } else {
    into.push_back(dim);
  }
}

// Joins `a` and `b` under an associative, commutative `kind`, dropping each argument that another
// makes redundant.
Dim join(Kind kind, const Dim& a, const Dim& b, bool (*absorbs)(const Dim&, const Dim&)) {
  if (absorbs(a, b)) return a;
  if (absorbs(b, a)) return b;
  std::vector<Dim> candidates;
  flatten(kind, a, candidates);
  flatten(kind, b, candidates);
  std::vector<Dim> kept;
  for (const Dim& candidate : candidates) {
    const auto absorbsCandidate = [&](const Dim& other) { return absorbs(other, candidate); };
    if (std::any_of(kept.begin(), kept.end(), absorbsCandidate)) continue;
    std::erase_if(kept, [&](const Dim& other) { return absorbs(candidate, other); });
    kept.push_back(candidate);
  }
  if (kept.size() == 1) return kept[0];
  std::sort(kept.begin(), kept.end(),
            [](const Dim& x, const Dim& y) { return std::is_lt(DimAlgebra::compare(x, y)); });
  return DimAlgebra::atom(kind, std::move(kept));
}

// Whether broadcasting `a` against `b`, if it is valid at all, gives `a`.
bool absorbsInBroadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return true;
  if (a.isConstant()) return a != 1;
  // An extent is never negative.
  if (!b.isConstant() && !a.symbolName() && b == max(a, 0)) return true;
  // min(a, limit), such as a slice of a position table, is 1 only when a is.
  const DimAtom* atom = DimAlgebra::loneAtom(b);
  return atom != nullptr && atom->kind == Kind::Min &&
         std::all_of(atom->arguments.begin(), atom->arguments.end(),
                     [&](const Dim& limit) { return limit == a || provablyAtMost(2, limit); }) &&
         std::count(atom->arguments.begin(), atom->arguments.end(), a) > 0;
}

}  // namespace

int64_t checkedAdd(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_add_overflow(a, b, &result)) failOverflow(a, '+', b);
  return result;
}

int64_t checkedMultiply(int64_t a, int64_t b) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result)) failOverflow(a, '*', b);
  return result;
}

int64_t floorQuotient(int64_t a, int64_t b) {
  if (b == 0) return 0;
  if (b == -1) return checkedMultiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

std::span<const DimTerm> DimAlgebra::terms(const Dim& dim) {
  return dim.terms_ ? std::span<const DimTerm>(*dim.terms_) : std::span<const DimTerm>();
}

const DimAtom* DimAlgebra::loneAtom(const Dim& dim) {
  if (dim.constant_ != 0 || terms(dim).size() != 1) return nullptr;
  const DimTerm& term = terms(dim)[0];
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors[0].get() : nullptr;
}

Dim DimAlgebra::sum(std::vector<DimTerm> terms) {
  std::sort(terms.begin(), terms.end(),
            [](const DimTerm& a, const DimTerm& b) { return std::is_lt(compareMonomials(a, b)); });
  Dim result;
  std::vector<DimTerm> merged;
  for (DimTerm& term : terms) {
    if (term.factors.empty()) {
      result.constant_ = checkedAdd(result.constant_, term.coefficient);
    } else if (!merged.empty() && std::is_eq(compareMonomials(merged.back(), term))) {
      merged.back().coefficient = checkedAdd(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const DimTerm& term) { return term.coefficient == 0; });
  if (complexityOf(merged) > kMaxDimComplexity) failTooComplex();
  if (!merged.empty()) result.terms_ = std::make_shared<std::vector<DimTerm>>(std::move(merged));
  return result;
}

Dim DimAlgebra::atom(Kind kind, std::vector<Dim> arguments, SymbolId symbol) {
  size_t complexity = 1;
  int depth = 0;
  for (const Dim& argument : arguments) {
    complexity += complexityOf(terms(argument));
    for (const DimTerm& term : terms(argument)) {
      for (const AtomPointer& factor : term.factors) depth = std::max(depth, factor->depth + 1);
    }
  }
  if (depth > kMaxDimDepth) failTooComplex();
  const Interval range = rangeOf(kind, arguments);
  if (range.low == range.high && std::abs(range.low) <= INT64_MAX)
    return static_cast<int64_t>(range.low);
  DimAtom atom = {.kind = kind,
                  .symbol = symbol,
                  .arguments = std::move(arguments),
                  .range = range,
                  .complexity = complexity,
                  .depth = depth};
  return sum({{1, {std::make_shared<DimAtom>(std::move(atom))}}});
}

std::strong_ordering DimAlgebra::compare(const DimAtom& a, const DimAtom& b) {
  if (&a == &b) return std::strong_ordering::equal;
  auto order = a.kind <=> b.kind;
  // By name, so that the canonical form doesn't depend on which symbol was interned first.
  if (std::is_eq(order) && a.symbol != b.symbol) order = a.symbol->name <=> b.symbol->name;
  if (std::is_eq(order)) order = a.arguments.size() <=> b.arguments.size();
  for (size_t i = 0; std::is_eq(order) && i < a.arguments.size(); ++i) {
    order = compare(a.arguments[i], b.arguments[i]);
  }
  return order;
}

std::strong_ordering DimAlgebra::compare(const Dim& a, const Dim& b) {
  auto order = terms(b).size() <=> terms(a).size();
  for (size_t i = 0; std::is_eq(order) && a.terms_ != b.terms_ && i < terms(a).size(); ++i) {
    order = compareMonomials(terms(a)[i], terms(b)[i]);
    if (std::is_eq(order)) order = terms(a)[i].coefficient <=> terms(b)[i].coefficient;
  }
  return std::is_neq(order) ? order : a.constant_ <=> b.constant_;
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the signature is released.
Dim Dim::symbol(std::string name) { return DimAlgebra::atom(Kind::Symbol, {}, internSymbol(name)); }

std::optional<int64_t> Dim::constant() const {
  return terms_ ? std::nullopt : std::optional(constant_);
}

SymbolId symbolOf(const Dim& dim) {
  const DimAtom* atom = DimAlgebra::loneAtom(dim);
  return atom != nullptr ? atom->symbol : nullptr;
}

std::optional<std::string_view> Dim::symbolName() const {
  const SymbolId symbol = symbolOf(*this);
  if (symbol == nullptr) return std::nullopt;
  return symbol->name;
}

bool operator==(const Dim& a, const Dim& b) { return std::is_eq(DimAlgebra::compare(a, b)); }

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.terms_ || !b.terms_) {
    Dim result = a.terms_ ? a : b;
    result.constant_ = checkedAdd(a.constant_, b.constant_);
    return result;
  }
  std::vector<DimTerm> terms = allTerms(a);
  for (DimTerm& term : allTerms(b)) terms.push_back(std::move(term));
  return DimAlgebra::sum(std::move(terms));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (!a.terms_ && !b.terms_) return checkedMultiply(a.constant_, b.constant_);
  if (a == 1) return b;
  if (b == 1) return a;
  if (DimAlgebra::terms(a).size() * DimAlgebra::terms(b).size() > kMaxDimComplexity)
    failTooComplex();
  std::vector<DimTerm> terms;
  const std::vector<DimTerm> right = allTerms(b);
  for (const DimTerm& x : allTerms(a)) {
    for (const DimTerm& y : right) {
      DimTerm term = {checkedMultiply(x.coefficient, y.coefficient), {}};
      std::merge(x.factors.begin(), x.factors.end(), y.factors.begin(), y.factors.end(),
                 std::back_inserter(term.factors), atomBefore);
      terms.push_back(std::move(term));
    }
  }
  return DimAlgebra::sum(std::move(terms));
}

std::optional<Dim> exactQuotient(const Dim& a, const Dim& b) {
  if (b == 0) return std::nullopt;
  const DimTerm leading = allTerms(b).front();
  Dim quotient = 0;
  for (Dim remainder = a; remainder != 0;) {
    const std::optional<DimTerm> term = divideTerms(allTerms(remainder).front(), leading);
    if (!term) return std::nullopt;
    const Dim step = DimAlgebra::sum({*term});
    quotient = quotient + step;
    remainder = remainder - step * b;
  }
  return quotient;
}

Dim floorDiv(const Dim& a, const Dim& b) {
  if (const std::optional<int64_t> divisor = b.constant()) {
    if (*divisor == 0) return 0;
    return *divisor > 0 ? floorDivByPositive(a, *divisor) : floorDiv(-a, -b);
  }
  // Cancelling would change the answer where b is 0, unless that makes the quotient 0 as well.
  const std::optional<Dim> quotient = exactQuotient(a, b);
  if (quotient && (provablyDifferent(b, 0) || exactQuotient(*quotient, b))) return *quotient;
  return DimAlgebra::atom(Kind::FloorDiv, {a, b});
}

Dim min(const Dim& a, const Dim& b) {
  if (a == INT64_MAX) return b;
  if (b == INT64_MAX) return a;
  return join(Kind::Min, a, b, provablyAtMost);
}

Dim max(const Dim& a, const Dim& b) {
  if (a == INT64_MIN) return b;
  if (b == INT64_MIN) return a;
  return join(Kind::Max, a, b, [](const Dim& x, const Dim& y) { return provablyAtMost(y, x); });
}

Dim broadcastExtent(const Dim& a, const Dim& b) {
  return join(Kind::Broadcast, a, b, absorbsInBroadcast);
}

Dim isLess(const Dim& a, const Dim& b) {
  if (provablyAtMost(b, a)) return 0;
  return provablyAtMost(a + 1, b) ? Dim(1) : min(max(b - a, 0), 1);
}

Dim isEqual(const Dim& a, const Dim& b) {
  return provablyDifferent(a, b) ? Dim(0) : 1 - isLess(a, b) - isLess(b, a);
}

Dim product(std::span<const Dim> extents) {
  Dim result = 1;
  for (const Dim& extent : extents) result = result * extent;
  return result;
}

}  // namespace mir
