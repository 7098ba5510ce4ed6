#include "mir/ir/symbol_scopes.h"

#include <algorithm>

#include "ir/requirements.h"
#include "mir/ops/traits.h"
#include "ops/attributes.h"

namespace mir {
namespace {

using Names = std::set<std::string>;

void collectSymbols(const Requirement& requirement, Names& names) {
  requirement.left.collectSymbols(names);
  requirement.right.collectSymbols(names);
}

// Every type follows from the attributes of the operations, an Input's among them.
void collectSymbols(const Graph& graph, Names& names) {
  for (const Requirement& requirement : graph.requirements()) collectSymbols(requirement, names);
  for (const Operation* operation : graph.operations()) {
    Op op = operation->op();
    for (const Dim* dim : dimsOf(op)) dim->collectSymbols(names);
    for (const Body& body : bodiesOf(op)) collectSymbols(*body, names);
  }
}

}  // namespace

WaitingRequirements::WaitingRequirements(const Graph& graph) {
  if (graph.requirements().empty()) return;
  const std::vector<Operation*> operations = graph.operations();
  std::unordered_map<std::string_view, size_t> definedAt;
  for (size_t position = 0; position < operations.size(); ++position) {
    for (const Dim& symbol : definitionsOf(operations[position]->op()))
      definedAt[symbolOf(symbol)->name] = position;
  }
  if (definedAt.empty()) return;

  for (const Requirement& requirement : graph.requirements()) {
    Names names;
    collectSymbols(requirement, names);
    std::optional<size_t> last;
    for (const std::string& name : names) {
      if (const auto found = definedAt.find(name); found != definedAt.end())
        last = std::max(last.value_or(0), found->second);
    }
    if (last) byDefiner_[operations[*last]].push_back(&requirement);
  }
}

void WaitingRequirements::checkAfter(const Operation& definer, const Bindings& bindings) const {
  const auto waiting = byDefiner_.find(&definer);
  if (waiting == byDefiner_.end()) return;
  for (const Requirement* requirement : waiting->second) {
    if (requirement->left.isBoundBy(bindings) && requirement->right.isBoundBy(bindings))
      checkRequirement(*requirement, bindings);
  }
}

void OuterSymbols::pass(const Bindings& outer, Bindings& inner) {
  // To copy a few is quicker than to find out which are needed.
  constexpr ptrdiff_t kFew = 32;
  if (outer.end() - outer.begin() <= kFew) {
    inner = outer;
    return;
  }
  if (!mentioned_) {
    Names names;
    collectSymbols(*body_, names);
    std::vector<SymbolId> symbols;
    for (const std::string& name : names) symbols.push_back(internSymbol(name));
    mentioned_ = std::move(symbols);
  }
  inner.clear();
  for (const SymbolId symbol : *mentioned_) {
    if (const std::optional<int64_t> value = findSymbol(outer, symbol))
      bindSymbol(inner, symbol, *value);
  }
}

}  // namespace mir
