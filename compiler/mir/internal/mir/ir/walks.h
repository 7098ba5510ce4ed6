#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "mir/graph.h"

namespace mir {

/// Appends the operations that `root` needs, each after its operands. It goes only into the values
/// that `enters` accepts, which must be at most once for each operation. It doesn't recurse.
template <class OperationPointer>
void appendCone(Value root, const auto& enters, std::vector<OperationPointer>& order) {
  std::vector<std::pair<Operation*, size_t>> stack;  // Each with its next operand to visit.
  if (enters(root)) stack.emplace_back(&root.producer(), 0);
  while (!stack.empty()) {
    auto& [operation, next] = stack.back();
    if (next == operation->operands().size()) {
      order.push_back(operation);
      stack.pop_back();
    } else if (const Value operand = operation->operand(next++); enters(operand)) {
      stack.emplace_back(&operand.producer(), 0);
    }
  }
}

/// The symbols in the shapes of the graph's inputs.
inline std::set<std::string> inputSymbolsOf(const Graph& graph) {
  std::set<std::string> symbols;
  for (const NamedValue& input : graph.inputs()) {
    for (const Dim& extent : input.value.shape()) extent.collectSymbols(symbols);
  }
  return symbols;
}

}  // namespace mir
