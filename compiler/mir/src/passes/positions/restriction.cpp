#include "passes/positions/restriction.h"

#include <map>
#include <unordered_set>

#include "mir/ir/walks.h"

namespace mir {

const TokenAxes* Region::axesOf(Value value) const {
  const auto found = members_.find(&value.producer());
  return found != members_.end() ? &found->second.axes : nullptr;
}

void Region::add(const Operation& operation, TokenAxes axes, std::vector<TokenAxes> operands) {
  operations_.push_back(&operation);
  members_[&operation] = {axes, std::move(operands)};
}

bool Region::tryToAdd(const Operation& operation) {
  if (members_.contains(&operation) || operation.resultCount() != 1) return false;
  std::optional<TokenAxes> axes;
  for (const auto& [user, index] : operation.result().uses()) {
    const auto member = members_.find(user);
    if (member == members_.end()) return false;
    const TokenAxes wanted = member->second.operands[index];
    if (axes.value_or(wanted) != wanted) return false;
    axes = wanted;
  }
  if (!axes || !tokens_.areAllIn(operation.result(), *axes)) return false;
  std::optional<std::vector<TokenAxes>> operands = tokens_.inOperands(operation, *axes);
  if (!operands) return false;
  members_[&operation] = {*axes, std::move(*operands)};
  return true;
}

void Region::growBackwards() {
  const std::vector<const Operation*> seeds = std::move(operations_);
  for (std::vector<const Operation*> pending = seeds; !pending.empty();) {
    const Operation& next = *pending.back();
    pending.pop_back();
    for (const Value operand : next.operands()) {
      if (tryToAdd(operand.producer())) pending.push_back(&operand.producer());
    }
  }
  operations_.clear();
  std::unordered_set<const Operation*> seen;
  const auto enters = [&](Value x) {
    return axesOf(x) != nullptr && seen.insert(&x.producer()).second;
  };
  for (const Operation* seed : seeds) appendCone(seed->result(), enters, operations_);
}

std::unordered_map<const Output*, Value> Region::restrictTo(const Choice& choose,
                                                            const Rebuild& rebuild) const {
  std::unordered_map<const Output*, Value> restricted;
  std::map<std::tuple<const Output*, int64_t, int64_t>, Value> entries;
  const auto restrictedOperand = [&](Value operand, TokenAxes axes) {
    if (axes.sequence == kNoAxis) return operand;
    if (axesOf(operand) != nullptr) return restricted.at(operand.output());
    Value& entry = entries[{operand.output(), axes.batch, axes.sequence}];
    if (!entry) entry = Tokens::restored(choose(tokens_.leading(operand, axes)), axes);
    return entry;
  };
  for (const Operation* operation : operations_) {
    const Member& member = members_.at(operation);
    const size_t firstNew = operation->graph().nextId();
    std::vector<Value> operands;
    for (size_t i = 0; i < member.operands.size(); ++i)
      operands.push_back(restrictedOperand(operation->operand(i), member.operands[i]));
    restricted[operation->result().output()] =
        rebuild(*operation, member.axes, std::move(operands));
    for (Operation* added : operation->graph().operationsSince(firstNew))
      added->addSources(operation->sources());
  }
  return restricted;
}

Value Region::withOperands(const Operation& operation, TokenAxes axes, std::vector<Value> operands,
                           const Dim& count) {
  Shape shape = operation.result().shape();
  if (axes.batch != kNoAxis) shape[axes.batch] = 1;
  shape[axes.sequence] = count;
  Op op = operation.op();
  if (auto* reshape = std::get_if<ops::Reshape>(&op)) reshape->shape = shape;
  if (auto* broadcast = std::get_if<ops::Broadcast>(&op)) broadcast->shape = shape;
  return operation.graph().add(std::move(op), std::move(operands));
}

}  // namespace mir
