#include "translation/body_builder.h"

#include <algorithm>

#include "mir/ops/traits.h"
#include "mir/support/format.h"

namespace mir::onnx {
namespace {

// Whether a few operations compute `value` from constants alone.
bool isSmallConstantExpression(Value value, int& budget) {
  --budget;
  if (budget <= 0) return false;
  const Operation& operation = value.producer();
  if (operation.as<ops::Input>() != nullptr || !isStatic(operation.op())) return false;
  return std::all_of(operation.operands().begin(), operation.operands().end(),
                     [&](Value operand) { return isSmallConstantExpression(operand, budget); });
}

bool isCopiedIn(Value value) {
  if (value.definedBy<ops::Dims>() != nullptr || value.definedBy<ops::Iota>() != nullptr)
    return true;
  int budget = 64;
  return isSmallConstantExpression(value, budget);
}

}  // namespace

BodyBuilder::BodyBuilder(Examples* outer)
    : body_(std::make_shared<Graph>()),
      bodyExamples_(outer != nullptr ? std::make_unique<Examples>(*body_, outer) : nullptr),
      graph_(body_.get()),
      examples_(bodyExamples_.get()) {}

BodyBuilder BodyBuilder::inPlace(Graph& graph, Examples* examples) { return {graph, examples}; }

Value BodyBuilder::addInput(Type type, const std::string& name) {
  const auto hasName = [&](const NamedValue& input) { return input.name == name; };
  const std::vector<NamedValue>& inputs = graph_->inputs();
  const bool isFree = !name.empty() && std::none_of(inputs.begin(), inputs.end(), hasName);
  return graph_->addInput(isFree ? name : fmt::format("({})", inputs.size()), std::move(type));
}

Value BodyBuilder::addTrip() {
  const Value trip = addInput({ElementType::I64, {}});
  if (examples_ != nullptr) examples_->setInput(trip, Tensor(ElementType::I64, {}));
  return trip;
}

Value BodyBuilder::addState(Type type, Value initial) {
  const Value state = addInput(std::move(type));
  if (examples_ != nullptr) examples_->setInput(state, initial);
  return state;
}

Value BodyBuilder::capture(Value outer) {
  if (!body_) return outer;
  if (inner_.contains(outer.output()) || isCopiedIn(outer)) return copyIn(outer);
  captured_.push_back(outer);
  const Value input = addInput(outer.type(), outer.name());
  if (examples_ != nullptr) examples_->setInput(input, outer);
  inner_[outer.output()] = input;
  return input;
}

Value BodyBuilder::copyIn(Value outer) {
  if (const auto found = inner_.find(outer.output()); found != inner_.end()) return found->second;
  std::vector<Value> operands;
  for (const Value operand : outer.producer().operands()) operands.push_back(copyIn(operand));
  const Value copy = graph_->add(outer.producer().op(), std::move(operands));
  copy.setName(outer.name());
  inner_[outer.output()] = copy;
  return copy;
}

Body BodyBuilder::finish(std::span<const Value> outputs) {
  graph_->setCurrentSources({});
  for (const Value output : outputs)
    graph_->addOutput(std::to_string(graph_->outputs().size()), output);
  graph_->eraseUnused();
  return body_;
}

}  // namespace mir::onnx
