#include "dims/sums.h"

#include "dims/algebra.h"

namespace mir {

Dim sumOf(std::span<const Dim> addends) {
  int64_t constant = 0;
  std::vector<DimTerm> terms;
  for (const Dim& addend : addends) {
    constant = checkedAdd(constant, DimAlgebra::constantTerm(addend));
    const std::span<const DimTerm> own = DimAlgebra::terms(addend);
    terms.insert(terms.end(), own.begin(), own.end());
  }
  return DimAlgebra::sum(std::move(terms)) + constant;
}

}  // namespace mir
