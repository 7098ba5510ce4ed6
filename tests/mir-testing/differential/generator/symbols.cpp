#include "generator/symbols.h"

#include <algorithm>

namespace mir::test {
namespace {

constexpr int64_t kMostCases = 512;

bool holds(const Requirement& requirement, const Bindings& bindings) {
  using enum Requirement::Relation;
  const int64_t left = requirement.left.evaluate(bindings);
  const int64_t right = requirement.right.evaluate(bindings);
  if (requirement.relation == AtMost) return left <= right;
  return left == right || (requirement.relation == BroadcastsTo && left == 1);
}

// Tries every value of each varying symbol, up to that in `bounds`.
bool holdsUpTo(const Requirement& requirement, const std::set<std::string>& varying,
               const Bindings& bounds) {
  const auto valuesOf = [&](const std::string& name) { return bounds.find(name).value_or(0) + 1; };
  int64_t cases = 1;
  for (const std::string& name : varying) {
    cases *= valuesOf(name);
    if (cases > kMostCases) return false;
  }
  Bindings bindings = bounds;
  for (int64_t number = 0; number < cases; ++number) {
    int64_t digits = number;
    for (const std::string& name : varying) {
      bindings.set(name, digits % valuesOf(name));
      digits /= valuesOf(name);
    }
    if (!holds(requirement, bindings)) return false;
  }
  return true;
}

}  // namespace

Dim Symbols::define(const Dim& bound) {
  const std::string name = "n" + std::to_string(fromData_.size());
  fromData_.insert(name);
  for (Bindings& run : runs_) run.set(name, bound.evaluate(run));
  return Dim::symbol(name);
}

std::set<std::string> Symbols::fromDataIn(const Dim& extent) const {
  std::set<std::string> names;
  extent.collectSymbols(names);
  std::erase_if(names, [&](const std::string& name) { return !fromData_.contains(name); });
  return names;
}

int64_t Symbols::largest(const Dim& extent) const {
  return std::max(extent.evaluate(runs_[0]), extent.evaluate(runs_[1]));
}

bool Symbols::satisfy(const Requirement& requirement) const {
  std::set<std::string> varying = fromDataIn(requirement.left);
  varying.merge(fromDataIn(requirement.right));
  return std::all_of(runs_.begin(), runs_.end(),
                     [&](const Bindings& run) { return holdsUpTo(requirement, varying, run); });
}

}  // namespace mir::test
