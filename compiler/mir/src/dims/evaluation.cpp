// Everything that walks a Dim: evaluating, substituting, hashing and printing.

#include <algorithm>
#include <array>
#include <cmath>

#include "dims/algebra.h"
#include "mir/dims/logic.h"
#include "mir/support/format.h"

namespace mir {
namespace {

using Kind = DimAtom::Kind;

int64_t evaluateAtom(const DimAtom& atom, const Bindings& bindings) {
  if (atom.kind == Kind::Symbol) {
    const std::optional<int64_t> value = findSymbol(bindings, atom.symbol);
    if (!value) fail("the dimension {} has no value", quote(atom.symbol->name));
    return *value;
  }
  int64_t result = atom.arguments[0].evaluate(bindings);
  for (const Dim& argument : std::span(atom.arguments).subspan(1)) {
    const int64_t next = argument.evaluate(bindings);
    if (atom.kind == Kind::FloorDiv) result = floorQuotient(result, next);
    if (atom.kind == Kind::Min) result = std::min(result, next);
    if (atom.kind == Kind::Max) result = std::max(result, next);
    if (atom.kind == Kind::Broadcast && result == 1) result = next;
  }
  return result;
}

Dim substituteAtom(const AtomPointer& atom, const Bindings& bindings) {
  if (atom->kind == Kind::Symbol) {
    const std::optional<int64_t> value = findSymbol(bindings, atom->symbol);
    return value ? Dim(*value) : DimAlgebra::sum({{1, {atom}}});
  }
  Dim result = atom->arguments[0].substitute(bindings);
  for (const Dim& argument : std::span(atom->arguments).subspan(1)) {
    const Dim next = argument.substitute(bindings);
    if (atom->kind == Kind::FloorDiv) result = floorDiv(result, next);
    if (atom->kind == Kind::Min) result = min(result, next);
    if (atom->kind == Kind::Max) result = max(result, next);
    if (atom->kind == Kind::Broadcast) result = broadcastExtent(result, next);
  }
  return result;
}

double estimateAtom(const DimAtom& atom) {
  constexpr double kTypicalExtent = 64;
  if (atom.kind == Kind::Symbol) return kTypicalExtent;
  double result = atom.arguments[0].estimate();
  for (const Dim& argument : std::span(atom.arguments).subspan(1)) {
    const double next = argument.estimate();
    if (atom.kind == Kind::FloorDiv) {
      result = next == 0 ? 0 : std::floor(result / next);
    } else {
      result = atom.kind == Kind::Min ? std::min(result, next) : std::max(result, next);
    }
  }
  return result;
}

std::string joined(std::span<const Dim> dims) {
  std::string text;
  for (const Dim& dim : dims) text += (text.empty() ? "" : ", ") + dim.toString();
  return text;
}

std::string atomText(const DimAtom& atom) {
  if (atom.kind == Kind::Symbol) {
    const std::string& name = atom.symbol->name;
    return isIdentifier(name) ? name : quote(name, '"');
  }
  constexpr std::array<std::string_view, 5> kNames = {"", "div", "min", "max", "broadcast"};
  return fmt::format("{}({})", kNames[static_cast<size_t>(atom.kind)], joined(atom.arguments));
}

void appendTerm(std::string& text, int64_t coefficient, std::span<const AtomPointer> factors) {
  if (text.empty()) {
    text = coefficient < 0 ? "-" : "";
  } else {
    text += coefficient < 0 ? " - " : " + ";
  }
  const std::string magnitude = std::to_string(coefficient).substr(coefficient < 0 ? 1 : 0);
  std::string term = magnitude == "1" && !factors.empty() ? "" : magnitude;
  for (const AtomPointer& factor : factors) term += (term.empty() ? "" : "*") + atomText(*factor);
  text += term;
}

}  // namespace

int64_t Dim::evaluateTerms(const Bindings& bindings) const {
  int64_t total = constant_;
  for (const DimTerm& term : *terms_) {
    int64_t value = term.coefficient;
    for (const AtomPointer& factor : term.factors) {
      value = checkedMultiply(value, evaluateAtom(*factor, bindings));
    }
    total = checkedAdd(total, value);
  }
  return total;
}

Dim Dim::substitute(const Bindings& bindings) const {
  Dim total = constant_;
  for (const DimTerm& term : DimAlgebra::terms(*this)) {
    Dim value = term.coefficient;
    for (const AtomPointer& factor : term.factors) value = value * substituteAtom(factor, bindings);
    total = total + value;
  }
  return total;
}

double Dim::estimate() const {
  auto total = static_cast<double>(constant_);
  for (const DimTerm& term : DimAlgebra::terms(*this)) {
    auto value = static_cast<double>(term.coefficient);
    for (const AtomPointer& factor : term.factors) value *= estimateAtom(*factor);
    total += value;
  }
  return total;
}

size_t hashOf(const Dim& dim) {
  constexpr size_t kPrime = 0x100000001B3;
  auto hash = static_cast<size_t>(DimAlgebra::constantTerm(dim));
  const auto mix = [&](size_t value) { hash = hash * kPrime + value; };
  for (const DimTerm& term : DimAlgebra::terms(dim)) {
    mix(term.coefficient);
    for (const AtomPointer& factor : term.factors) {
      mix(static_cast<size_t>(factor->kind));
      if (factor->kind == Kind::Symbol) mix(std::hash<std::string>()(factor->symbol->name));
      for (const Dim& argument : factor->arguments) mix(hashOf(argument));
    }
  }
  return hash;
}

void Dim::collectSymbols(std::set<std::string>& symbols) const {
  for (const DimTerm& term : DimAlgebra::terms(*this)) {
    for (const AtomPointer& factor : term.factors) {
      if (factor->kind == Kind::Symbol) symbols.insert(factor->symbol->name);
      for (const Dim& argument : factor->arguments) argument.collectSymbols(symbols);
    }
  }
}

bool Dim::isBoundBy(const Bindings& bindings) const {
  for (const DimTerm& term : DimAlgebra::terms(*this)) {
    for (const AtomPointer& factor : term.factors) {
      if (factor->kind == Kind::Symbol && !findSymbol(bindings, factor->symbol)) return false;
      for (const Dim& argument : factor->arguments) {
        if (!argument.isBoundBy(bindings)) return false;
      }
    }
  }
  return true;
}

std::string Dim::toString() const {
  std::string text;
  for (const DimTerm& term : DimAlgebra::terms(*this))
    appendTerm(text, term.coefficient, term.factors);
  if (constant_ != 0 || text.empty()) appendTerm(text, constant_, {});
  return text;
}

std::string toString(std::span<const Dim> shape) { return "[" + joined(shape) + "]"; }

}  // namespace mir
