#include "mir/passes/expression.h"

#include "mir/builder.h"
#include "mir/ops/traits.h"
#include "passes/matching.h"

namespace mir {

Expression::Expression(Value value) : value_(value) {
  const Operation& producer = value.producer();
  std::vector<ElementType> elements;
  for (const Value operand : producer.operands()) elements.push_back(operand.element());
  std::optional<Formula> formula = formulaOf(producer.op(), elements);
  if (!formula || formula->empty() || formula->instructions().back().arguments().empty()) return;
  index_ = static_cast<int>(formula->instructions().size()) - 1;
  region_ = std::make_shared<Region>(Region{std::move(*formula), producer.operands()});
}

Expression::Expression(const Formula& formula, std::vector<Value> operands)
    : Expression(std::make_shared<Region>(Region{formula, std::move(operands)}),
                 static_cast<int>(formula.instructions().size()) - 1) {}

Expression::Expression(std::shared_ptr<const Region> region, int index)
    : region_(std::move(region)), index_(index) {
  if (instruction().kind != Instruction::Kind::Operand) return;
  if (const Value operand = region_->operands[instruction().operand]) *this = Expression(operand);
}

std::optional<Function> Expression::function() const {
  if (!region_ || instruction().kind != Instruction::Kind::Call) return std::nullopt;
  return instruction().function;
}

Expression Expression::argument(size_t index) const {
  return {region_, instruction().arguments()[index]};
}

ElementType Expression::element() const { return region_ ? instruction().type : value_.element(); }

std::optional<double> Expression::number() const {
  if (!region_) return scalarValue(value_);
  if (instruction().kind != Instruction::Kind::Literal) return std::nullopt;
  const Scalar literal = instruction().literal;
  return isFloat(element()) ? literal.real() : static_cast<double>(literal.integer());
}

bool Expression::isRawResult() const {
  return region_ && instruction().kind == Instruction::Kind::Operand;
}

Value Expression::materialise(Graph& graph) const {
  if (value_) return value_;
  if (instruction().kind == Instruction::Kind::Literal) {
    Tensor literal(element(), {});
    literal.set(0, instruction().literal);
    return constant(graph, literal);
  }
  // Only the operands that it reads, so that the others don't widen its shape.
  const Formula part = region_->formula.endingAt(index_);
  Formula formula;
  std::vector<Value> operands;
  std::vector<int> registers(region_->operands.size());
  for (const Instruction& each : part.instructions()) {
    if (each.kind != Instruction::Kind::Operand) continue;
    registers[each.operand] = formula.operand(static_cast<int>(operands.size()), each.type);
    operands.push_back(region_->operands[each.operand]);
  }
  if (operands.empty()) operands.push_back(scalar(graph, element(), 0));
  const int result = formula.inlineCall(part, registers);
  return graph.add(ops::Elementwise{formula.endingAt(result)}, std::move(operands));
}

}  // namespace mir
