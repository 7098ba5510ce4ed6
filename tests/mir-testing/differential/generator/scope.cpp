#include "generator/scope.h"

#include <algorithm>
#include <unordered_map>

#include "mir/ops/traits.h"

namespace mir::test {
namespace {

bool isInput(const Operation& operation) { return operation.as<ops::Input>() != nullptr; }

bool onlyMovesElements(const Operation& operation) {
  return operation.operands().empty() || isView(operation.op()) ||
         operation.as<ops::Concat>() != nullptr || operation.as<ops::Gather>() != nullptr;
}

}  // namespace

Scope::Scope(Scope* outer) : outer_(outer) {
  if (outer != nullptr) dataSymbols = outer->dataSymbols;
}

Value Scope::addModelInput(const Type& type) {
  if (outer_ != nullptr) return capture(outer_->addModelInput(type));
  return exactInputs_.emplace_back(addParameter(type));
}

Value Scope::addParameter(const Type& type) {
  return graph_.addInput("x" + std::to_string(graph_.inputs().size()), type);
}

Value Scope::addTrip() {
  trip_ = addParameter({ElementType::I64, {}});
  return exactInputs_.emplace_back(trip_);
}

Value Scope::trip() {
  if (trip_ || outer_ == nullptr) return trip_;
  const Value outerTrip = outer_->trip();
  return outerTrip ? capture(outerTrip) : Value();
}

Value Scope::capture(Value value) {
  if (&value.graph() == &graph_) return value;
  const Value outside = captured_.emplace_back(outer_->capture(value));
  const Value inside = addParameter(outside.type());
  if (outer_->isExact(outside)) exactInputs_.push_back(inside);
  return inside;
}

bool Scope::isExact(Value value) const {
  const Operation& producer = value.producer();
  if (isInput(producer)) return std::count(exactInputs_.begin(), exactInputs_.end(), value) > 0;
  if (!bodiesOf(producer.op()).empty()) return false;
  if (isFloat(value.element()) && !onlyMovesElements(producer)) return false;
  return std::all_of(producer.operands().begin(), producer.operands().end(),
                     [&](Value operand) { return isExact(operand); });
}

// A graph never lets go of a requirement or of an operation that defines symbols, which is why
// `finish` makes a new one.
void Scope::dropSince(size_t id) {
  const std::vector<Operation*> added = graph_.operationsSince(id);
  for (auto each = added.rbegin(); each != added.rend(); ++each) {
    Operation& operation = **each;
    if (isInput(operation)) continue;
    dropped_.insert(operation.id());
    if (!operation.isUsed()) graph_.erase(operation);
  }
}

std::vector<Operation*> Scope::operations() const {
  std::vector<Operation*> all = graph_.operationsSince(0);
  std::erase_if(all, [&](const Operation* each) { return dropped_.contains(each->id()); });
  return all;
}

Graph Scope::finish(const std::vector<Value>& outputs) const {
  const std::vector<Operation*> all = operations();
  std::vector<bool> isNeeded(graph_.nextId());
  for (const Value output : outputs) isNeeded[output.producer().id()] = true;
  for (auto each = all.rbegin(); each != all.rend(); ++each) {
    const Operation& operation = **each;
    if (isInput(operation) || !definitionsOf(operation.op()).empty())
      isNeeded[operation.id()] = true;
    if (!isNeeded[operation.id()]) continue;
    for (const Value operand : operation.operands()) isNeeded[operand.producer().id()] = true;
  }

  Graph copy;
  std::unordered_map<const Output*, Value> copies;
  for (const Operation* operation : all) {
    if (!isNeeded[operation->id()]) continue;
    std::vector<Value> operands;
    for (const Value operand : operation->operands())
      operands.push_back(copies.at(operand.output()));
    const Value first = operation->result();
    const Value added = isInput(*operation) ? copy.addInput(first.name(), first.type())
                                            : copy.add(operation->op(), operands);
    for (size_t i = 0; i < operation->resultCount(); ++i)
      copies[operation->result(i).output()] = added.producer().result(i);
  }
  for (const Value output : outputs)
    copy.addOutput("y" + std::to_string(copy.outputs().size()), copies.at(output.output()));
  return copy;
}

}  // namespace mir::test
