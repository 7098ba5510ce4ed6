#include "runtime/runner/extent_table.h"

#include "dims/algebra.h"

namespace mir {

ExtentTable::Id ExtentTable::add(const Dim& dim) {
  const auto [position, isNew] = ids_.try_emplace(dim, entries_.size());
  if (isNew) entries_.push_back({.dim = dim});
  return position->second;
}

bool ExtentTable::CanonicalOrder::operator()(const Dim& a, const Dim& b) const {
  return std::is_lt(DimAlgebra::compare(a, b));
}

}  // namespace mir
