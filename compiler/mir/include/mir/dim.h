#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace mir {

struct InternedSymbol;

/// The values of symbols for one run.
class Bindings {
 public:
  void set(std::string_view symbol, int64_t value);
  std::optional<int64_t> find(std::string_view symbol) const;
  void clear();

  bool operator==(const Bindings& other) const;

  auto begin() const { return values_.begin(); }
  auto end() const { return values_.end(); }

 private:
  friend std::optional<int64_t> findSymbol(const Bindings& bindings, const InternedSymbol* symbol);
  friend void bindSymbol(Bindings& bindings, const InternedSymbol* symbol, int64_t value);

  // A Dim finds its symbols by id. The names beside the values are for callers who iterate.
  std::vector<const InternedSymbol*> ids_;
  std::vector<std::pair<std::string, int64_t>> values_;
};

struct DimTerm;

/// An integer that may be known only at run time: a canonical polynomial over symbols, floor
/// divisions, minima, maxima and broadcasts. Symbols are never negative.
///
/// `a == b` means "equal in every run", so `a != b` means only "not proved equal".
/// Arithmetic throws Error on overflow.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)
  static Dim symbol(std::string name);

  bool isConstant() const { return !terms_; }
  std::optional<int64_t> constant() const;
  /// The name, if this is a lone symbol.
  std::optional<std::string_view> symbolName() const;
  void collectSymbols(std::set<std::string>& symbols) const;
  bool isBoundBy(const Bindings& bindings) const;

  /// Throws if a symbol is unbound.
  int64_t evaluate(const Bindings& bindings) const {
    return terms_ ? evaluateTerms(bindings) : constant_;
  }
  /// Replaces the symbols that are bound, and keeps the others.
  Dim substitute(const Bindings& bindings) const;
  /// A typical magnitude, for heuristics that must order symbolic sizes.
  double estimate() const;

  std::string toString() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);

 private:
  friend struct DimAlgebra;
  int64_t evaluateTerms(const Bindings& bindings) const;

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<DimTerm>> terms_;
};

inline Dim operator-(const Dim& a) { return a * -1; }
inline Dim operator-(const Dim& a, const Dim& b) { return a + -b; }

/// Rounds towards minus infinity. Division by zero gives zero.
Dim floorDiv(const Dim& a, const Dim& b);
inline Dim ceilDiv(const Dim& a, const Dim& b) { return floorDiv(a + b - 1, b); }

Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

/// True only if a <= b in every run.
bool provablyAtMost(const Dim& a, const Dim& b);
inline bool provablyDifferent(const Dim& a, const Dim& b) {
  return provablyAtMost(a + 1, b) || provablyAtMost(b + 1, a);
}

using Shape = std::vector<Dim>;

Dim product(std::span<const Dim> extents);
std::string toString(std::span<const Dim> shape);

}  // namespace mir
