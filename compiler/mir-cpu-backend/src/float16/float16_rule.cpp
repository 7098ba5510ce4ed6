// A float16 model keeps float32 between its nodes.
//
// Operations are taken in the model's order. Each becomes its float32 form and an Optional Cast
// back to float16, which the next one reads past. Such a Cast is left only where float16 is really
// needed. What is float16 in memory, such as a weight, stays so, and kernels convert as they load.

#include "float16/float16_rule.h"

#include <algorithm>
#include <unordered_set>

#include "elementwise/formula_runner.h"
#include "mir/builder.h"
#include "mir/ops/rounding.h"
#include "mir/ops/traits.h"
#include "mir/passes/cast_placement.h"

namespace mir::cpu {
namespace {

using enum ElementType;
using Placement = CastPlacement::Kind;

template <class... Ops>
bool isOneOf(const Operation& operation) {
  return (std::holds_alternative<Ops>(operation.op()) || ...);
}

bool isFloat16(Value value) { return value.element() == F16; }

bool hasUnroundedForm(Value value) { return isPlaced(value.producer(), Placement::Optional); }

// The float32 that `value` is rounded from, or else itself.
Value unrounded(Value value) {
  return hasUnroundedForm(value) ? value.producer().operand(0) : value;
}

bool readsUnrounded(const Operation& operation) {
  return std::any_of(operation.operands().begin(), operation.operands().end(), hasUnroundedForm);
}

Value placedCast(Value x, ElementType to, Placement placement) {
  const Value result = x.graph().add(ops::Cast{to}, {x});
  result.producer().setAlgorithm(std::make_shared<CastPlacement>(placement));
  return result;
}

// Readers share the Cast, and so any copy of it in another layout.
Value convertedOnLoad(Value x, ElementType to) {
  if (x.element() == to) return x;
  for (const Use& use : x.uses()) {
    if (use.user != nullptr && isPlaced(*use.user, Placement::InReaders)) return use.user->result();
  }
  return placedCast(x, to, Placement::InReaders);
}

Rewrite replacedByWide(const Operation& root, Value wide) {
  wide.setName(root.result().name());
  return replaced(root, placedCast(wide, F16, Placement::Optional));
}

// Whether it gives an input back with more in it. Widening would copy all of a cache on each run.
bool updatesCache(const Operation& operation) {
  const std::span<const Use> uses = operation.result().uses();
  const auto isOutput = [](const Use& use) { return use.user == nullptr; };
  return isOneOf<ops::Concat, ops::Scatter>(operation) &&
         operation.operand(0).definedBy<ops::Input>() != nullptr &&
         std::any_of(uses.begin(), uses.end(), isOutput);
}

// What an operation does with floats.
enum class Role : uint8_t { Computes, Moves, NeedsItsType };

Role roleOf(const Operation& operation) {
  if (isView(operation.op())) return Role::Moves;
  if (kindOf(operation.op()) != OpKind::Kernel ||
      isOneOf<ops::Bitcast, ops::UpdateCache>(operation) || updatesCache(operation))
    return Role::NeedsItsType;
  const auto* scatter = operation.as<ops::Scatter>();
  if (scatter != nullptr && !scatter->reduces) return Role::Moves;
  return isOneOf<ops::Concat, ops::Gather>(operation) ? Role::Moves : Role::Computes;
}

// Whether its elements reach arithmetic, directly or after being moved.
bool isComputedWith(Value value) {
  // Float32 is never wrong, so a long search gives up.
  constexpr size_t kMostMoves = 256;
  std::unordered_set<const Operation*> moves;
  std::vector<Value> pending = {value};
  while (!pending.empty()) {
    const Value next = pending.back();
    pending.pop_back();
    for (const Use& use : next.uses()) {
      const Role role = use.user != nullptr ? roleOf(*use.user) : Role::NeedsItsType;
      if (role == Role::Computes || moves.size() > kMostMoves) return true;
      if (role == Role::Moves && moves.insert(use.user).second)
        pending.push_back(use.user->result());
    }
  }
  return false;
}

Rewrite widenConcat(const Operation& root) {
  const bool staysWide = !updatesCache(root) && isComputedWith(root.result());
  std::vector<Value> parts;
  for (const Value part : root.operands())
    parts.push_back(convertedOnLoad(unrounded(part), staysWide ? F32 : F16));
  const Value joined = root.graph().add(root.op(), std::move(parts));
  return staysWide ? replacedByWide(root, joined) : replaced(root, joined);
}

Rewrite widenMove(const Operation& root) {
  if (!isView(root.op()) && !isComputedWith(root.result())) return noMatch();
  std::vector<Value> operands = root.operands();
  for (Value& operand : operands) {
    if (isFloat16(operand)) operand = cast(unrounded(operand), F32);
  }
  return replacedByWide(root, root.graph().add(root.op(), std::move(operands)));
}

bool isCall(const Instruction& instruction) { return instruction.kind == Instruction::Kind::Call; }

bool isCastToFloat16(const Instruction& instruction) {
  return isCall(instruction) && instruction.function == Function::Cast && instruction.type == F16;
}

bool isFloat16Function(const Instruction& instruction) {
  return isCall(instruction) && instruction.function != Function::Cast && instruction.type == F16;
}

ElementType widened(ElementType type) { return type == F16 ? F32 : type; }

// The formula with float32 registers in place of float16 ones, so that only a Cast rounds.
// `operands` are the types that it now reads.
Formula widenedFormula(const Formula& formula, std::span<const ElementType> operands,
                       ElementType result) {
  Formula wide;
  std::vector<int> registers;
  const auto translate = [&](const Instruction& instruction) {
    if (instruction.kind == Instruction::Kind::Operand)
      return wide.operand(instruction.operand, operands[instruction.operand]);
    if (instruction.kind == Instruction::Kind::Literal)
      return wide.literal(instruction.literal, widened(instruction.type));
    std::vector<int> arguments;
    for (const int argument : instruction.arguments()) arguments.push_back(registers[argument]);
    if (instruction.function == Function::Cast) return wide.cast(arguments[0], instruction.type);
    return wide.call(instruction.function, arguments);
  };
  int last = 0;
  for (const Instruction& instruction : formula.instructions()) {
    last = translate(instruction);
    registers.push_back(wide.cast(last, widened(instruction.type)));
  }
  if (formula.empty()) last = wide.operand(0, operands[0]);
  return wide.endingAt(wide.cast(last, result));
}

// An operation that computes, taken apart.
class Computation {
 public:
  explicit Computation(const Operation& root) : root_(root), op_(root.op()) {
    std::vector<ElementType> elements;
    for (const Value operand : root.operands()) elements.push_back(operand.element());
    if (std::optional<Formula> formula = formulaOf(op_, elements)) {
      op_ = ops::Elementwise{std::move(*formula)};
    } else {
      ownOperands_ = formulaHeldBy(op_) != nullptr ? firstExtraOperand(op_) : elements.size();
    }
  }

  // Whether, left as it is, it would round anything that is then computed with.
  bool roundsEarly() const {
    if (readsUnrounded(root_)) return true;
    const std::span<const Instruction> code = instructions();
    const bool computesInFloat16 = (ownOperands_ > 0 && isFloat16(root_.operand(0))) ||
                                   std::any_of(code.begin(), code.end(), isFloat16Function);
    return computesInFloat16 && (isFused(root_.op()) || passesOnFloat32());
  }

  Rewrite widen(const InstructionSet& isa) && {
    const bool staysWide = passesOnFloat32();
    const bool convertsItself = hasConvertingKernel(isa);
    const ElementType result = staysWide ? F32 : root_.result().element();
    const std::vector<Value> operands = widenedOperands(convertsItself);
    rewriteFormula(operands, result);
    if (instructions().size() > kMaxFormulaLength)
      return replaced(root_, addUnfused(root_.graph(), root_.op(), root_.operands()));

    const Value value = root_.graph().add(op_, operands);
    if (staysWide) return replacedByWide(root_, value);
    if (value.element() == result) return replaced(root_, value);
    const Placement placement = convertsItself ? Placement::InWriter : Placement::Optional;
    return replaced(root_, placedCast(value, result, placement));
  }

 private:
  std::span<const Instruction> instructions() const {
    const Formula* formula = formulaHeldBy(op_);
    return formula != nullptr ? formula->instructions() : std::span<const Instruction>();
  }

  bool passesOnFloat32() const {
    const std::span<const Instruction> code = instructions();
    const bool endsInCast = !isOneOf<ops::Attention, ops::RaggedAttention>(root_) &&
                            !code.empty() && isCastToFloat16(code.back());
    return isFloat16(root_.result()) && !endsInCast && isComputedWith(root_.result());
  }

  // The interpreter, which runs the rest, takes only the types that an op declares.
  bool hasConvertingKernel(const InstructionSet& isa) const {
    const auto hasLane = [](Value value) { return laneOf(value.element()).has_value(); };
    const Formula* formula = formulaHeldBy(op_);
    return isOneOf<ops::FullyConnected, ops::PackedProduct, ops::Conv, ops::Attention,
                   ops::RaggedAttention, ops::Norm, ops::Softmax, ops::Reduce, ops::Cumulative,
                   ops::Pool>(root_) &&
           std::all_of(root_.operands().begin(), root_.operands().end(), hasLane) &&
           (formula == nullptr || FormulaRunner::supports(isa, *formula));
  }

  // A formula converts its own operands.
  std::vector<Value> widenedOperands(bool convertsItself) const {
    std::vector<Value> operands;
    for (const Value operand : root_.operands()) operands.push_back(unrounded(operand));
    for (Value& operand : std::span(operands).first(ownOperands_)) {
      if (!isFloat16(operand)) continue;
      operand = convertsItself ? convertedOnLoad(operand, F32) : cast(operand, F32);
    }
    return operands;
  }

  void rewriteFormula(std::span<const Value> operands, ElementType result) {
    if (formulaHeldBy(op_) == nullptr) return;
    std::vector<ElementType> types;
    if (ownOperands_ > 0) types.push_back(rawElementOf(op_, operands[0].element()));
    for (const Value operand : operands.subspan(ownOperands_)) types.push_back(operand.element());

    if (auto* region = std::get_if<ops::Elementwise>(&op_)) {
      region->formula = widenedFormula(region->formula, types, result);
    } else if (epilogueOf(op_) == nullptr) {
      auto* ragged = std::get_if<ops::RaggedAttention>(&op_);
      Formula& scores = ragged != nullptr ? ragged->scores : std::get<ops::Attention>(op_).scores;
      if (!scores.empty()) scores = widenedFormula(scores, types, types[0]);
    } else {
      Formula& epilogue = *epilogueOf(op_);
      epilogue = widenedFormula(epilogue, types, result);
      const bool changesNothing = types.size() == 1 && epilogue.instructions().size() == 1 &&
                                  epilogue.instructions()[0].kind == Instruction::Kind::Operand;
      if (changesNothing) epilogue = {};
    }
  }

  const Operation& root_;
  Op op_;
  size_t ownOperands_ = 0;  // Those before the operands of its formula.
};

// Whether it reaches nothing but an attention's keys or values, through views.
bool isOnlyAttendedTo(Value value) {
  return std::all_of(value.uses().begin(), value.uses().end(), [](const Use& use) {
    if (use.user == nullptr) return false;
    if (isOneOf<ops::Attention>(*use.user)) return use.index == 1 || use.index == 2;
    return isView(use.user->op()) && isOnlyAttendedTo(use.user->result());
  });
}

// A float32 model's cache may be kept in float16. A step for this Cast would copy all of it.
bool isWideningCache(const Operation& cast) {
  return cast.algorithm() == nullptr && cast.result().element() == F32 &&
         isOneOf<ops::Concat, ops::UpdateCache>(cast.operand(0).producer()) &&
         isOnlyAttendedTo(cast.result());
}

bool touchesFloat16(const Operation& operation) {
  const Formula* formula = formulaHeldBy(operation.op());
  return std::any_of(operation.operands().begin(), operation.operands().end(), isFloat16) ||
         (formula != nullptr && std::any_of(formula->instructions().begin(),
                                            formula->instructions().end(), isFloat16Function));
}

}  // namespace

Rewrite widenFloat16(const InstructionSet& isa, Operation& root) {
  if (!touchesFloat16(root)) return noMatch();
  const bool hasWideOperand = readsUnrounded(root);
  if (const auto* conversion = root.as<ops::Cast>()) {
    if (isWideningCache(root)) return replaced(root, convertedOnLoad(root.operand(0), F32));
    if (!hasWideOperand) return noMatch();
    return replaced(root, cast(unrounded(root.operand(0)), conversion->to));
  }
  if (isOneOf<ops::Concat>(root)) return hasWideOperand ? widenConcat(root) : noMatch();

  const Role role = roleOf(root);
  if (role == Role::NeedsItsType) return noMatch();
  if (role == Role::Moves) return hasWideOperand ? widenMove(root) : noMatch();
  Computation computation(root);
  return computation.roundsEarly() ? std::move(computation).widen(isa) : noMatch();
}

}  // namespace mir::cpu
