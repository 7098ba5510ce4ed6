#pragma once

#include "mir/dims/symbols.h"

namespace mir {

/// The closed range of values that a Dim can take. Either end may be infinite.
struct Interval {
  long double low;
  long double high;
};

/// A factor that the polynomial can't see into.
struct DimAtom {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };

  Kind kind;
  SymbolId symbol;  ///< Null for the other kinds.
  std::vector<Dim> arguments;
  Interval range;
  size_t complexity;
  int depth;  ///< Of the atoms nested within it.
};

using AtomPointer = std::shared_ptr<const DimAtom>;

struct DimTerm {
  int64_t coefficient;
  std::vector<AtomPointer> factors;  ///< Sorted. Empty only for the constant term.
};

/// The representation of Dim, for the files that implement it.
struct DimAlgebra {
  /// The terms other than the constant, highest first in graded lexicographic order.
  static std::span<const DimTerm> terms(const Dim& dim);
  static int64_t constantTerm(const Dim& dim) { return dim.constant_; }
  /// The atom, if `dim` is exactly one.
  static const DimAtom* loneAtom(const Dim& dim);

  /// Sorts the terms and merges like ones.
  static Dim sum(std::vector<DimTerm> terms);
  /// Wraps the arguments without simplifying them.
  static Dim atom(DimAtom::Kind kind, std::vector<Dim> arguments, SymbolId symbol = nullptr);

  /// An arbitrary total order.
  static std::strong_ordering compare(const Dim& a, const Dim& b);
  static std::strong_ordering compare(const DimAtom& a, const DimAtom& b);
};

/// Equal Dims have equal hashes, and different symbols almost never do.
size_t hashOf(const Dim& dim);

Interval rangeOf(const Dim& dim);
Interval rangeOf(DimAtom::Kind kind, std::span<const Dim> arguments);

int64_t checkedAdd(int64_t a, int64_t b);
int64_t checkedMultiply(int64_t a, int64_t b);
int64_t floorQuotient(int64_t a, int64_t b);

}  // namespace mir
