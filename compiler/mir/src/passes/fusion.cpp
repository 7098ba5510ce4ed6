// Elementwise work joins into regions, and regions become the epilogues of what feeds them.

#include <algorithm>

#include "mir/ops/traits.h"
#include "mir/support/format.h"
#include "passes/matching.h"
#include "passes/rules.h"

namespace mir {
namespace {

std::optional<Formula> formulaOf(const Operation& operation) {
  std::vector<ElementType> elements;
  for (const Value operand : operation.operands()) elements.push_back(operand.element());
  return formulaOf(operation.op(), elements);
}

// Builds one formula out of several, and the list of values that it reads.
class FormulaJoiner {
 public:
  // An epilogue's operand 0 is its owner's raw result, so the values that it reads start at 1.
  explicit FormulaJoiner(bool isEpilogue) : firstOperand_(isEpilogue ? 1 : 0) {}

  int rawResult(ElementType type) { return formula_.operand(0, type); }

  int read(Value value) {
    const auto* constant = value.definedBy<ops::Constant>();
    if (constant != nullptr && constant->value.size() == 1)
      return formula_.literal(constant->value.at(0), value.element());
    const auto position = std::find(operands_.begin(), operands_.end(), value) - operands_.begin();
    if (position == std::ssize(operands_)) operands_.push_back(value);
    return formula_.operand(firstOperand_ + static_cast<int>(position), value.element());
  }

  // Inlines `body` over `arguments`, reading register `known` in place of the value `inner`.
  int call(const Formula& body, std::span<const Value> arguments, Value inner = {}, int known = 0) {
    std::vector<int> registers;
    for (const Value argument : arguments)
      registers.push_back(argument == inner ? known : read(argument));
    return formula_.inlineCall(body, registers);
  }

  bool isTooLarge() const {
    return formula_.instructions().size() + roomToWiden() > kMaxFormulaLength ||
           operands_.size() + firstOperand_ > kMaxFormulaOperands;
  }

  Formula finish(int result) const { return formula_.endingAt(result); }
  const std::vector<Value>& operands() const { return operands_; }

 private:
  // A backend that computes float16 in float32 adds a Cast wherever it enters, and one at the end.
  size_t roomToWiden() const {
    const auto bringsFloat16 = [](const Instruction& each) {
      const bool isCast = each.kind == Instruction::Kind::Call && each.function == Function::Cast;
      return each.type == ElementType::F16 && (isCast || each.kind == Instruction::Kind::Operand);
    };
    const std::span<const Instruction> code = formula_.instructions();
    const size_t entries = std::count_if(code.begin(), code.end(), bringsFloat16);
    return entries > 0 ? entries + 1 : 0;
  }

  int firstOperand_;
  Formula formula_;
  std::vector<Value> operands_;
};

// Repeating one Mul for each element of a broadcast costs less than a kernel for it, so that
// Gemm's beta * C always joins its product.
bool isWorthRepeating(Value inner, const Operation& user) {
  const auto isProduct = [](Value x) { return x.definedBy<ops::FullyConnected>() != nullptr; };
  return inner.producer().is(Function::Mul) && matchScaling(inner.producer()) &&
         !isProduct(matchScaling(inner.producer())->source) &&
         std::any_of(user.operands().begin(), user.operands().end(), isProduct);
}

// A Quantize after a layer is left for that layer's epilogue. If it joined its reader, and that
// became the epilogue of another layer, the first would store floats.
bool quantizesLayer(const Operation& region, const Formula& formula) {
  const auto isLayer = [&](Value x) {
    return epilogueOf(x.producer().op()) != nullptr && x.soleUser() == &region;
  };
  return formula.instructions().back().function == Function::Quantize &&
         std::any_of(region.operands().begin(), region.operands().end(), isLayer);
}

// g(f(x), y)  ->  Elementwise(x, y), unless that would compute f more often than now.
Rewrite fuseElementwise(Operation& root) {
  const std::optional<Formula> outer = formulaOf(root);
  if (!outer) return noMatch();
  for (const Value inner : root.operands()) {
    const std::optional<Formula> body = formulaOf(inner.producer());
    if (!body || inner.soleUser() != &root || quantizesLayer(inner.producer(), *body)) continue;
    if (product(inner.shape()) != product(root.result().shape()) && !isWorthRepeating(inner, root))
      continue;
    FormulaJoiner joiner(false);
    const int known = joiner.call(*body, inner.producer().operands());
    const int result = joiner.call(*outer, root.operands(), inner, known);
    if (joiner.isTooLarge() || joiner.operands().empty()) continue;
    const Value region =
        root.graph().add(ops::Elementwise{joiner.finish(result)}, joiner.operands());
    return replaced(root, withRank(region, root.result().rank()));
  }
  return noMatch();
}

// A product and its mask may name one size differently, such as past + sequence and total. Their
// sum then has the size that broadcasts the two, and so must the product, through its operands.
// False if the product would really be repeated, and not only in some odd run.
bool widenOperands(const Operation& owner, const Shape& shape, std::vector<Value>& operands) {
  const auto* product = owner.as<ops::FullyConnected>();
  const Shape& own = owner.result().shape();
  if (product == nullptr || !product->permResult.empty() || own.size() != shape.size())
    return false;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    if (own[axis] == shape[axis]) continue;
    const size_t side = axis + 1 == own.size() ? 1 : 0;
    const Axes& perm = side == 0 ? product->permA : product->permB;
    if (own[axis].isConstant() || operands[side].rank() != std::ssize(own)) return false;
    Shape widened = operands[side].shape();
    widened[perm.empty() ? axis : perm[axis]] = shape[axis];
    operands[side] = broadcastTo(operands[side], widened);
  }
  return true;
}

// f(FullyConnected(a, b), y)  ->  FullyConnected(a, b, y, epilogue = f), and likewise for every
// op that has an epilogue.
Rewrite fuseEpilogue(Operation& root) {
  const std::optional<Formula> outer = formulaOf(root);
  if (!outer) return noMatch();
  std::string reason;
  for (const Value inner : root.operands()) {
    const Operation& owner = inner.producer();
    Op op = owner.op();
    Formula* epilogue = epilogueOf(op);
    if (epilogue == nullptr) continue;
    reason = otherUseOf(inner, root);
    if (!reason.empty()) continue;
    const auto extras = owner.operands().begin() + static_cast<ptrdiff_t>(firstExtraOperand(op));
    std::vector<Value> operands(owner.operands().begin(), extras);
    if (inner.shape() != root.result().shape() &&
        !widenOperands(owner, root.result().shape(), operands)) {
      reason = fmt::format("it would broadcast the result of {} from {} to {}", nameInModel(inner),
                           toString(inner.shape()), toString(root.result().shape()));
      continue;
    }
    // A null value stands for the raw result, which the old epilogue reads as its operand 0.
    std::vector<Value> arguments = {Value()};
    arguments.insert(arguments.end(), extras, owner.operands().end());
    FormulaJoiner joiner(true);
    const int raw = joiner.rawResult(rawElementOf(op, owner.operand(0).element()));
    const int known = joiner.call(*epilogue, arguments, Value(), raw);
    const int result = joiner.call(*outer, root.operands(), inner, known);
    if (joiner.isTooLarge()) {
      reason = "the epilogue would be too long";
      continue;
    }
    *epilogue = joiner.finish(result);
    operands.insert(operands.end(), joiner.operands().begin(), joiner.operands().end());
    return replaced(root, root.graph().add(std::move(op), std::move(operands)));
  }
  return declined(reason);
}

}  // namespace

std::vector<Rule> fusionRules() {
  return {
      {"fuse-elementwise", priority::kFuseRegion, fuseElementwise},
      {"fuse-epilogue", priority::kFuseEpilogue, fuseEpilogue},
  };
}

}  // namespace mir
