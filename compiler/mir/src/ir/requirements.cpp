#include "ir/requirements.h"

#include <algorithm>

#include "mir/dims/symbols.h"
#include "mir/graph.h"
#include "mir/support/format.h"

namespace mir {
namespace {

using Relation = Requirement::Relation;

[[noreturn]] void failRequirement(const Requirement& requirement, const std::string& left,
                                  const std::string& right) {
  const char* verb = "is not";
  if (requirement.relation == Relation::AtMost) verb = "is above";
  if (requirement.relation == Relation::BroadcastsTo) verb = "can't broadcast to";
  fail("{}: {} {} {}", requirement.what, left, verb, right);
}

std::string describe(const Dim& dim, const Bindings& bindings) {
  if (dim.isConstant()) return dim.toString();
  return fmt::format("{} = {}", dim.toString(), dim.evaluate(bindings));
}

// Lone symbols are left for the caller to bind or compare.
void checkType(const NamedValue& input, const Tensor& given, const Bindings& bindings) {
  const Type& expected = input.value.type();
  const auto fits = [&](const Dim& dim, int64_t extent) {
    return dim.symbolName() || dim.evaluate(bindings) == extent;
  };
  if (given.element() != expected.element || given.container() != expected.container ||
      (expected.container == Container::None &&
       !std::equal(expected.shape.begin(), expected.shape.end(), given.shape().begin(),
                   given.shape().end(), fits))) {
    fail("input {} has type {}, but {} is expected", quote(input.name), given.type().toString(),
         expected.toString());
  }
}

const NamedValue& firstInputWith(const Graph& graph, const Dim& symbol) {
  return *std::find_if(graph.inputs().begin(), graph.inputs().end(), [&](const NamedValue& input) {
    return std::count(input.value.shape().begin(), input.value.shape().end(), symbol) > 0;
  });
}

}  // namespace

std::string Requirement::toString() const {
  constexpr std::array<std::string_view, 3> kRelations = {"==", "<=", "broadcasts_to"};
  return fmt::format("{} {} {}", left.toString(), kRelations[static_cast<size_t>(relation)],
                     right.toString());
}

bool alwaysHolds(const Requirement& requirement) {
  const auto& [left, relation, right, what] = requirement;
  if (left == right) return true;
  bool never = false;
  if (relation == Relation::AtMost) {
    if (provablyAtMost(left, right)) return true;
    never = provablyAtMost(right + 1, left);
  } else {
    const bool mayBroadcast = relation == Relation::BroadcastsTo;
    if (mayBroadcast && left == 1) return true;
    never = provablyDifferent(left, right) && (!mayBroadcast || provablyDifferent(left, 1));
  }
  if (never) failRequirement(requirement, left.toString(), right.toString());
  return false;
}

void checkRequirement(const Requirement& requirement, const Bindings& bindings) {
  const int64_t left = requirement.left.evaluate(bindings);
  const int64_t right = requirement.right.evaluate(bindings);
  if (left == right || (requirement.relation == Relation::AtMost && left < right) ||
      (requirement.relation == Relation::BroadcastsTo && left == 1)) {
    return;
  }
  failRequirement(requirement, describe(requirement.left, bindings),
                  describe(requirement.right, bindings));
}

void checkRequirements(const Graph& graph, const Bindings& bindings) {
  for (const Requirement& requirement : graph.requirements()) {
    if (requirement.left.isBoundBy(bindings) && requirement.right.isBoundBy(bindings))
      checkRequirement(requirement, bindings);
  }
}

void addInputBindings(const Graph& graph, std::span<const Tensor> inputs, Bindings& bindings) {
  if (inputs.size() != graph.inputs().size()) {
    fail("the model takes {} inputs, but {} were given", graph.inputs().size(), inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const NamedValue& input = graph.inputs()[i];
    checkType(input, inputs[i], bindings);
    for (int64_t axis = 0; axis < input.value.rank(); ++axis) {
      const SymbolId symbol = symbolOf(input.value.extent(axis));
      if (symbol == nullptr) continue;
      const int64_t extent = inputs[i].shape()[axis];
      const int64_t earlier = findSymbol(bindings, symbol).value_or(extent);
      if (earlier != extent) {
        fail("{} is {} in input {} but {} in input {}", quote(symbol->name), earlier,
             quote(firstInputWith(graph, input.value.extent(axis)).name), extent,
             quote(input.name));
      }
      bindSymbol(bindings, symbol, extent);
    }
  }
  checkRequirements(graph, bindings);
}

Bindings bindInputs(const Graph& graph, std::span<const Tensor> inputs, Bindings outer) {
  addInputBindings(graph, inputs, outer);
  return outer;
}

}  // namespace mir
