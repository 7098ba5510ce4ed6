#include "mir/dims/limits.h"

#include <algorithm>

#include "dims/algebra.h"

namespace mir {
namespace {

bool exceeds(int64_t number, int64_t limit) { return number > limit || number < -limit; }

bool isCap(DimAtom::Kind kind, const Dim& argument) {
  const int64_t number = argument.constant().value_or(0);
  return (kind == DimAtom::Kind::Min && number > 0) || (kind == DimAtom::Kind::Max && number < 0);
}

bool atomHasNumberAbove(const DimAtom& atom, int64_t limit) {
  return std::any_of(atom.arguments.begin(), atom.arguments.end(), [&](const Dim& argument) {
    return !isCap(atom.kind, argument) && hasNumberAbove(argument, limit);
  });
}

}  // namespace

DimSize sizeOf(const Dim& dim) {
  const std::span<const DimTerm> terms = DimAlgebra::terms(dim);
  const size_t constants = DimAlgebra::constantTerm(dim) != 0 ? 1 : 0;
  DimSize size = {.terms = terms.size() + constants, .complexity = 0, .depth = 0};
  for (const DimTerm& term : terms) {
    for (const AtomPointer& factor : term.factors) {
      size.complexity += factor->complexity;
      size.depth = std::max(size.depth, factor->depth);
    }
  }
  return size;
}

bool hasNumberAbove(const Dim& dim, int64_t limit) {
  if (exceeds(DimAlgebra::constantTerm(dim), limit)) return true;
  for (const DimTerm& term : DimAlgebra::terms(dim)) {
    if (exceeds(term.coefficient, limit)) return true;
    for (const AtomPointer& factor : term.factors) {
      if (atomHasNumberAbove(*factor, limit)) return true;
    }
  }
  return false;
}

}  // namespace mir
