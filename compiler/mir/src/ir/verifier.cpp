#include <set>

#include "mir/graph.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"
#include "ops/attributes.h"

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

using Symbols = std::set<std::string>;

void verifyBound(const Dim& dim, const Symbols& bound) {
  Symbols used;
  dim.collectSymbols(used);
  for (const std::string& symbol : used) {
    if (!bound.contains(symbol)) fail("no input has the dimension {}", quote(symbol));
  }
}

// `bound` has the symbols of the graphs around this one, and is as it was on return.
void verifyGraph(const Graph& graph, Symbols& bound) {
  std::vector<Symbols::iterator> own;
  const auto bind = [&](const Dim& symbol) {
    const auto [position, isNew] = bound.emplace(*symbol.symbolName());
    if (isNew) own.push_back(position);
    return isNew;
  };
  Symbols inputNames;
  for (const auto& [name, value] : graph.inputs()) {
    if (!inputNames.insert(name).second) fail("two inputs are named {}", quote(name));
    for (const Dim& extent : value.shape()) {
      if (extent.symbolName()) bind(extent);
    }
  }

  std::vector<bool> defined(graph.nextId());
  size_t position = 0;
  for (const Operation* operation : graph.operations()) {
    Op op = operation->op();
    withErrorContext([&] { return operation->describe(); },
                     [&] {
                       verifyOperation(graph, *operation, defined);
                       for (const Body& body : bodiesOf(op)) verifyGraph(*body, bound);
                     });
    if (operation->as<ops::Input>() != nullptr && position >= graph.inputs().size()) {
      fail("an Input is not among the graph's inputs");
    }
    for (const Dim& symbol : definitionsOf(op)) {
      if (!bind(symbol)) fail("the dimension {} is defined twice", symbol.toString());
    }
    for (const Dim* dim : dimsOf(op)) verifyBound(*dim, bound);
    defined[operation->id()] = true;
    ++position;
  }
  for (const Requirement& requirement : graph.requirements()) {
    verifyBound(requirement.left, bound);
    verifyBound(requirement.right, bound);
  }
  for (const Symbols::iterator& position : own) bound.erase(position);
}

}  // namespace

void verify(const Graph& graph) {
  for (const NamedValue& input : graph.inputs()) {
    for (const Dim& extent : input.value.shape()) {
      if (!extent.isConstant() && !extent.symbolName())
        fail("an input's extent must be a number or a name, not {}", extent.toString());
    }
  }
  Symbols bound;
  verifyGraph(graph, bound);
}

}  // namespace mir
