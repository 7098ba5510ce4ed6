#include "mir/graph.h"

#include <algorithm>
#include <unordered_map>

#include "ir/requirements.h"
#include "mir/ir/walks.h"
#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir {

const Dim& Value::extent(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) fail("{} has no axis {}", type().toString(), axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

Operation* Value::soleUser() const {
  Operation* user = uses().empty() ? nullptr : uses()[0].user;
  const auto isByUser = [&](const Use& use) { return use.user == user; };
  return std::all_of(uses().begin(), uses().end(), isByUser) ? user : nullptr;
}

bool Operation::is(Function function) const {
  const auto* apply = as<ops::Apply>();
  return apply != nullptr && apply->function == function;
}

bool Operation::isUsed() const {
  return !definitionsOf(op_).empty() ||
         std::any_of(results_.begin(), results_.end(),
                     [](const Output& result) { return !result.uses.empty(); });
}

void Operation::addSources(std::span<const std::string> names) {
  // Without a limit, collapsing a long chain into one operation would take quadratic time.
  constexpr size_t kMaxSources = 128;
  for (const std::string& name : names) {
    if (sources_.size() == kMaxSources) return;
    if (std::find(sources_.begin(), sources_.end(), name) == sources_.end())
      sources_.push_back(name);
  }
}

std::string Operation::describe() const {
  return sources_.empty() ? std::string(nameOf(op_)) : "node " + quoteAll(sources_);
}

Graph& Graph::operator=(Graph&& other) noexcept {
  byId_ = std::move(other.byId_);
  inputs_ = std::move(other.inputs_);
  outputs_ = std::move(other.outputs_);
  definers_ = std::move(other.definers_);
  requirements_ = std::move(other.requirements_);
  requirementKeys_ = std::move(other.requirementKeys_);
  currentSources_ = std::move(other.currentSources_);
  for (const std::unique_ptr<Operation>& operation : byId_) {
    if (operation) operation->graph_ = this;
  }
  return *this;
}

Graph Graph::clone(const Bindings& fixed) const {
  Graph copy;
  for (const auto& [left, relation, right, what] : requirements_) {
    copy.require({left.substitute(fixed), relation, right.substitute(fixed), what});
  }
  std::unordered_map<const Output*, Value> copies;
  for (const Operation* operation : operations()) {
    std::vector<Value> operands;
    for (const Value operand : operation->operands())
      operands.push_back(copies.at(operand.output()));
    copy.setCurrentSources(operation->sources());
    Operation& added = copy.add(substitute(operation->op(), fixed), std::move(operands)).producer();
    added.algorithm_ = operation->algorithm_;
    for (size_t i = 0; i < added.resultCount(); ++i) {
      added.result(i).setName(operation->result(i).name());
      copies[operation->result(i).output()] = added.result(i);
    }
  }
  copy.setCurrentSources({});
  for (const auto& [name, value] : inputs_)
    copy.inputs_.push_back({name, copies.at(value.output())});
  for (const auto& [name, value] : outputs_) copy.addOutput(name, copies.at(value.output()));
  return copy;
}

Value Graph::addInput(std::string name, Type type) {
  const Value value = add(ops::Input{std::move(type)});
  value.setName(name);
  inputs_.push_back({std::move(name), value});
  return value;
}

void Graph::addOutput(std::string name, Value value) {
  if (!value || &value.graph() != this) fail("output {} is not a value of this graph", quote(name));
  value.output()->uses.push_back({nullptr, outputs_.size()});
  outputs_.push_back({std::move(name), value});
}

Value Graph::add(Op op, std::vector<Value> operands) {
  std::vector<Type> types;
  types.reserve(operands.size());
  for (const Value operand : operands) {
    if (!operand || &operand.graph() != this) {
      fail("an operand of {} is not a value of this graph", nameOf(op));
    }
    types.push_back(operand.type());
  }
  std::vector<Requirement> requirements;
  std::vector<Type> results = inferTypes(op, types, requirements);
  for (Requirement& requirement : requirements) require(std::move(requirement));

  Operation& operation = *byId_.emplace_back(std::make_unique<Operation>());
  operation.graph_ = this;
  operation.id_ = byId_.size() - 1;
  operation.op_ = std::move(op);
  if (operation.as<ops::Constant>() == nullptr) operation.sources_ = currentSources_;
  for (Type& type : results) operation.results_.push_back({&operation, std::move(type), {}, {}});
  operation.operands_.resize(operands.size());
  operation.useSlots_.resize(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) link(operation, i, operands[i]);
  if (!definitionsOf(operation.op_).empty()) definers_.push_back(operation.result());
  return operation.result();
}

void Graph::replaceOp(Operation& operation, Op op) {
  std::vector<Type> types;
  for (const Value operand : operation.operands()) types.push_back(operand.type());
  std::vector<Requirement> requirements;
  const std::vector<Type> results = inferTypes(op, types, requirements);
  const auto isSame = [](const Type& type, const Output& result) { return type == result.type; };
  if (!std::equal(results.begin(), results.end(), operation.results_.begin(),
                  operation.results_.end(), isSame) ||
      toString(definitionsOf(op)) != toString(definitionsOf(operation.op_))) {
    fail("new attributes can't change the results of {}", operation.describe());
  }
  for (Requirement& requirement : requirements) require(std::move(requirement));
  operation.op_ = std::move(op);
}

void Graph::require(Requirement requirement) {
  if (alwaysHolds(requirement)) return;
  if (!requirementKeys_.insert(requirement.toString()).second) return;
  if (!currentSources_.empty()) {
    requirement.what = fmt::format("node {}: {}", quoteAll(currentSources_), requirement.what);
  }
  requirements_.push_back(std::move(requirement));
}

void Graph::link(Operation& user, size_t index, Value value) {
  user.operands_[index] = value;
  user.useSlots_[index] = value.uses().size();
  value.output()->uses.push_back({&user, index});
}

void Graph::unlink(Operation& user, size_t index) {
  std::vector<Use>& uses = user.operands_[index].output()->uses;
  const size_t slot = user.useSlots_[index];
  const Use moved = uses.back();
  uses[slot] = moved;
  if (moved.user != nullptr) moved.user->useSlots_[moved.index] = slot;
  uses.pop_back();
}

void Graph::replaceAllUses(Value from, Value to) {
  if (from == to) return;
  if (from.type() != to.type()) {
    fail("a value of type {} can't replace one of type {}", to.type().toString(),
         from.type().toString());
  }
  for (const Use& use : std::exchange(from.output()->uses, {})) {
    if (use.user != nullptr) {
      link(*use.user, use.index, to);
    } else {
      outputs_[use.index].value = to;
      to.output()->uses.push_back(use);
    }
  }
  if (to.name().empty()) to.setName(from.name());
}

void Graph::erase(Operation& operation) {
  if (operation.isUsed() || operation.as<ops::Input>() != nullptr) {
    fail("{} is still needed and can't be erased", nameOf(operation.op()));
  }
  for (size_t i = 0; i < operation.operands_.size(); ++i) unlink(operation, i);
  byId_[operation.id()].reset();
}

void Graph::eraseUnused() {
  std::vector<bool> needed(nextId());
  for (const Operation* operation : operations()) needed[operation->id()] = true;
  std::vector<Operation*> unused = operationsSince(0);
  std::erase_if(unused, [&](const Operation* operation) { return needed[operation->id()]; });
  for (Operation* operation : unused) {
    for (size_t i = 0; i < operation->operands_.size(); ++i) unlink(*operation, i);
  }
  for (const Operation* operation : unused) byId_[operation->id()].reset();
}

std::vector<Operation*> Graph::operations() const {
  std::vector<Operation*> order;
  std::vector<bool> seen(nextId());
  const auto isNew = [&](Value value) {
    const bool wasSeen = seen[value.producer().id()];
    seen[value.producer().id()] = true;
    return !wasSeen;
  };
  const auto visit = [&](Value root) { appendCone(root, isNew, order); };
  for (const NamedValue& input : inputs_) visit(input.value);
  // Each was added before anything that uses its symbols.
  for (const Value definer : definers_) visit(definer);
  for (const NamedValue& output : outputs_) visit(output.value);
  return order;
}

std::vector<Operation*> Graph::operationsSince(size_t id) const {
  std::vector<Operation*> recent;
  for (; id < byId_.size(); ++id) {
    if (byId_[id]) recent.push_back(byId_[id].get());
  }
  return recent;
}

}  // namespace mir
