#include "translation/body_builder.h"

#include <algorithm>

#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir::onnx {
namespace {

// Whether a few operations compute `value` from constants alone.
bool isSmallConstantExpression(Value value, int& budget) {
  const Operation& operation = value.producer();
  return --budget > 0 && operation.as<ops::Input>() == nullptr && isStatic(operation.op()) &&
         std::all_of(operation.operands().begin(), operation.operands().end(),
                     [&](Value operand) { return isSmallConstantExpression(operand, budget); });
}

}  // namespace

Value BodyBuilder::addInput(Type type, const std::string& name) {
  const auto hasName = [&](const NamedValue& input) { return input.name == name; };
  const std::vector<NamedValue>& inputs = graph_->inputs();
  const bool isFree = !name.empty() && std::none_of(inputs.begin(), inputs.end(), hasName);
  return graph_->addInput(isFree ? name : fmt::format("({})", inputs.size()), std::move(type));
}

Value BodyBuilder::capture(Value outer) {
  int budget = 64;
  if (inner_.contains(outer.output()) || outer.definedBy<ops::Dims>() != nullptr ||
      outer.definedBy<ops::Iota>() != nullptr || isSmallConstantExpression(outer, budget)) {
    return copyIn(outer);
  }
  captured_.push_back(outer);
  return inner_[outer.output()] = addInput(outer.type(), outer.name());
}

Value BodyBuilder::copyIn(Value outer) {
  if (const auto found = inner_.find(outer.output()); found != inner_.end()) return found->second;
  std::vector<Value> operands;
  for (const Value operand : outer.producer().operands()) operands.push_back(copyIn(operand));
  const Value copy = graph_->add(outer.producer().op(), std::move(operands));
  copy.setName(outer.name());
  return inner_[outer.output()] = copy;
}

Body BodyBuilder::finish(std::span<const Value> outputs) {
  graph_->setCurrentSources({});
  for (const Value output : outputs)
    graph_->addOutput(std::to_string(graph_->outputs().size()), output);
  graph_->eraseUnused();
  return graph_;
}

}  // namespace mir::onnx
