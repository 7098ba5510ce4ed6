#include "mir/ir/outputs.h"

#include <unordered_map>
#include <unordered_set>

#include "mir/ir/walks.h"

namespace mir {

Graph withOutputs(const Graph& graph, std::span<const NamedValue> outputs) {
  // The graph's own order puts each symbol's definition before its uses.
  std::vector<Operation*> order = graph.operations();
  std::unordered_set<const Operation*> seen(order.begin(), order.end());
  const auto isNew = [&](Value x) { return seen.insert(&x.producer()).second; };
  for (const NamedValue& output : outputs) appendCone(output.value, isNew, order);

  Graph copy;
  for (const Requirement& requirement : graph.requirements()) copy.require(requirement);
  std::unordered_map<const Output*, Value> copies;
  for (const auto& [name, value] : graph.inputs())
    copies[value.output()] = copy.addInput(name, value.type());
  for (const Operation* operation : order) {
    if (operation->as<ops::Input>() != nullptr) continue;
    std::vector<Value> operands;
    for (const Value operand : operation->operands())
      operands.push_back(copies.at(operand.output()));
    copy.setCurrentSources(operation->sources());
    const Operation& added = copy.add(operation->op(), std::move(operands)).producer();
    for (size_t i = 0; i < added.resultCount(); ++i) {
      added.result(i).setName(operation->result(i).name());
      copies[operation->result(i).output()] = added.result(i);
    }
  }
  copy.setCurrentSources({});
  for (const auto& [name, value] : outputs) copy.addOutput(name, copies.at(value.output()));
  copy.eraseUnused();
  return copy;
}

}  // namespace mir
