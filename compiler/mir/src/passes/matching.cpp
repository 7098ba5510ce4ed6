#include "passes/matching.h"

#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir {

std::optional<double> scalarValue(Value value) {
  const auto* constant = value.definedBy<ops::Constant>();
  if (constant == nullptr || constant->value.size() != 1) return std::nullopt;
  return constant->value.toReals()[0];
}

std::optional<Tensor> constantValue(Value value, Evaluator evaluator) {
  constexpr size_t kLongestChain = 8;
  std::vector<const Op*> chain;
  while (value.definedBy<ops::Constant>() == nullptr) {
    const Op& op = value.producer().op();
    const bool keepsSize = isView(op) ? !std::holds_alternative<ops::Broadcast>(op)
                                      : std::holds_alternative<ops::Cast>(op);
    if (!keepsSize || !isStatic(op) || chain.size() == kLongestChain) return std::nullopt;
    chain.push_back(&op);
    value = value.producer().operand(0);
  }
  Tensor tensor = value.definedBy<ops::Constant>()->value;
  for (auto op = chain.rbegin(); op != chain.rend(); ++op)
    tensor = evaluator(**op, {&tensor, 1})[0];
  return tensor;
}

Value argumentOf(Value value, Function function) {
  return value && value.producer().is(function) ? value.producer().operand(0) : Value();
}

Value otherOperand(Value value, Function function, const std::function<bool(Value)>& matches) {
  return matchCommuted(value, function, matches).other;
}

std::optional<Scaling> matchScaling(const Operation& operation) {
  const bool divides = operation.is(Function::Div);
  if ((!divides && !operation.is(Function::Mul)) || !isFloat(operation.result().element()))
    return std::nullopt;
  if (const std::optional<double> factor = scalarValue(operation.operand(1))) {
    return Scaling{operation.operand(0), divides ? 1 / *factor : *factor};
  }
  const std::optional<double> factor = scalarValue(operation.operand(0));
  if (!factor || divides) return std::nullopt;
  return Scaling{operation.operand(1), *factor};
}

std::string nameInModel(Value value) {
  const std::vector<std::string>& sources = value.producer().sources();
  if (!sources.empty()) return quote(sources.back());
  return value.name().empty() ? std::string(nameOf(value.producer().op())) : quote(value.name());
}

std::string otherUseOf(Value value, const Operation& user) {
  for (const Use& use : value.uses()) {
    if (use.user == nullptr) {
      return fmt::format("the result of {} is also the output {}", nameInModel(value),
                         quote(value.graph().outputs()[use.index].name));
    }
    if (use.user != &user) {
      return fmt::format("the result of {} is also read by {}", nameInModel(value),
                         nameInModel(use.user->result()));
    }
  }
  return "";
}

Value withOperand(const Operation& operation, size_t index, Value operand) {
  std::vector<Value> operands = operation.operands();
  operands.at(index) = operand;
  return operation.graph().add(operation.op(), std::move(operands));
}

}  // namespace mir
