#include "mir/dims/expression.h"

#include "dims/algebra.h"

namespace mir {

DimExpression expressionOf(const Dim& dim) {
  using Kind = DimExpression::Kind;
  if (dim.isConstant()) return {Kind::Constant};
  if (const DimAtom* atom = DimAlgebra::loneAtom(dim)) {
    // clang-format off
    switch (atom->kind) {
      case DimAtom::Kind::Symbol: return {Kind::Symbol};
      case DimAtom::Kind::FloorDiv: return {Kind::FloorDiv, atom->arguments};
      case DimAtom::Kind::Min: return {Kind::Min, atom->arguments};
      case DimAtom::Kind::Max: return {Kind::Max, atom->arguments};
      case DimAtom::Kind::Broadcast: return {Kind::Broadcast, atom->arguments};
    }
    // clang-format on
  }
  const std::span<const DimTerm> terms = DimAlgebra::terms(dim);
  std::vector<Dim> parts;
  for (const DimTerm& term : terms) parts.push_back(DimAlgebra::sum({term}));
  if (DimAlgebra::constantTerm(dim) != 0) parts.emplace_back(DimAlgebra::constantTerm(dim));
  if (parts.size() > 1) return {Kind::Sum, parts};

  std::vector<Dim> factors;
  for (const AtomPointer& atom : terms[0].factors)
    factors.push_back(DimAlgebra::sum({{1, {atom}}}));
  if (terms[0].coefficient != 1) factors.emplace_back(terms[0].coefficient);
  return {Kind::Product, factors};
}

}  // namespace mir
