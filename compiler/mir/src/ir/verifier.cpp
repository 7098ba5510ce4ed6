#include <set>

#include "ir/attributes.h"
#include "mir/graph.h"
#include "mir/support/format.h"

namespace mir {
namespace {

void verifyUses(const Graph& graph, Value value) {
  for (const Use& use : value.uses()) {
    const Value used =
        use.user != nullptr ? use.user->operand(use.index) : graph.outputs().at(use.index).value;
    if (used != value) fail("its list of uses is out of date");
  }
}

void verifyOperation(const Graph& graph, const Operation& operation,
                     const std::vector<bool>& defined) {
  std::vector<Type> operands;
  for (const Value operand : operation.operands()) {
    if (!defined[operand.producer().id()]) fail("it is part of a cycle");
    operands.push_back(operand.type());
  }
  std::vector<Requirement> requirements;
  const std::vector<Type> results = inferTypes(operation.op(), operands, requirements);
  for (size_t i = 0; i < results.size(); ++i) {
    const Value result = operation.result(i);
    if (result.type() != results[i]) {
      fail("it has type {}, but its rule gives {}", result.type().toString(),
           results[i].toString());
    }
    verifyUses(graph, result);
  }
}

}  // namespace

void verify(const Graph& graph) {
  std::set<std::string> inputNames;
  std::set<std::string> boundSymbols;
  for (const auto& [name, value] : graph.inputs()) {
    if (!inputNames.insert(name).second) fail("two inputs are named {}", quote(name));
    for (const Dim& extent : value.shape()) extent.collectSymbols(boundSymbols);
  }

  std::set<std::string> usedSymbols;
  std::vector<bool> defined(graph.nextId());
  size_t position = 0;
  for (const Operation* operation : graph.operations()) {
    withErrorContext([&] { return operation->describe(); },
                     [&] { verifyOperation(graph, *operation, defined); });
    if (operation->as<ops::Input>() != nullptr && position >= graph.inputs().size()) {
      fail("an Input is not among the graph's inputs");
    }
    Op op = operation->op();
    for (const Dim* dim : dimsOf(op)) dim->collectSymbols(usedSymbols);
    defined[operation->id()] = true;
    ++position;
  }
  for (const Requirement& requirement : graph.requirements()) {
    requirement.left.collectSymbols(usedSymbols);
    requirement.right.collectSymbols(usedSymbols);
  }
  for (const std::string& symbol : usedSymbols) {
    if (!boundSymbols.contains(symbol)) fail("no input has the dimension {}", quote(symbol));
  }
}

}  // namespace mir
