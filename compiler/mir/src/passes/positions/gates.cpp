#include "passes/positions/gates.h"

#include "mir/builder.h"
#include "mir/ops/traits.h"
#include "mir/passes/expression.h"

namespace mir {
namespace {

class GateFinder {
 public:
  GateFinder(const Region& region, const std::function<bool(Value)>& mayDecide)
      : region_(region), mayDecide_(mayDecide) {}

  std::optional<Gate> ofValue(Value value) {
    const Operation& producer = value.producer();
    if (region_.axesOf(value) == nullptr || --budget_ <= 0) return std::nullopt;
    if (isView(producer.op())) return ofValue(producer.operand(0));
    const Formula* epilogue = epilogueOf(producer.op());
    if (epilogue == nullptr || epilogue->empty()) return ofCall(Expression(value), value);
    std::vector<Value> operands = {Value()};
    const auto extras = std::span(producer.operands()).subspan(firstExtraOperand(producer.op()));
    operands.insert(operands.end(), extras.begin(), extras.end());
    return ofCall(Expression(*epilogue, operands), value);
  }

 private:
  // `owner` is the value whose formula it is part of.
  std::optional<Gate> ofCall(const Expression& x, Value owner) {
    if (x.is(Function::Cast) && isFloat(x.element())) {
      const std::optional<Gate> gate = ofArgument(x.argument(0), owner);
      return gate && gate->fill == 0 ? gate : std::nullopt;
    }
    if (x.is(Function::Select)) {
      const std::optional<double> whereTrue = x.argument(1).number();
      const std::optional<double> fill = whereTrue ? whereTrue : x.argument(2).number();
      const Value condition = fill ? asFlags(x.argument(0), owner) : Value();
      // A large integer would not survive as a double.
      if (!condition || (!isFloat(x.element()) && std::abs(*fill) > 0x1p53)) return std::nullopt;
      return Gate{whereTrue ? apply(Function::Not, {condition}) : condition, *fill};
    }
    if (!x.is(Function::Mul)) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const std::optional<Gate> gate = ofArgument(x.argument(side), owner);
      if (gate && gate->fill == 0) return gate;
    }
    for (const size_t side : {0, 1}) {
      if (const Value flags = asFlags(x.argument(side), owner)) return Gate{flags, 0};
    }
    return std::nullopt;
  }

  std::optional<Gate> ofArgument(const Expression& x, Value owner) {
    if (x.value()) return ofValue(x.value());
    return --budget_ > 0 ? ofCall(x, owner) : std::nullopt;
  }

  bool isDecidedEarly(const Expression& x) {
    if (x.value()) return mayDecide_(x.value());
    if (x.isRawResult() || --budget_ <= 0) return false;
    const std::optional<Function> function = x.function();
    for (size_t i = 0; function && i < arityOf(*function); ++i) {
      if (!isDecidedEarly(x.argument(i))) return false;
    }
    return true;
  }

  // Whether it is not zero at each position. Null unless it varies along both their axes.
  Value asFlags(const Expression& x, Value owner) {
    if (!isDecidedEarly(x)) return {};
    const Tokens& tokens = region_.tokens();
    const TokenAxes axes = *region_.axesOf(owner);
    const Value factor = withRank(x.materialise(owner.graph()), owner.rank());
    if (!tokens.areAllIn(factor, axes) || factor.definedBy<ops::Constant>() != nullptr) return {};
    const Value flags = cast(tokens.leading(factor, axes), ElementType::Bool);
    if (product(std::span(flags.shape()).subspan(2)) != 1) return {};
    return reshape(flags, {tokens.batch, tokens.length});
  }

  const Region& region_;
  const std::function<bool(Value)>& mayDecide_;
  int budget_ = 1024;
};

}  // namespace

std::optional<Gate> findGate(const Region& region, Value value,
                             const std::function<bool(Value)>& mayDecide) {
  return GateFinder(region, mayDecide).ofValue(value);
}

}  // namespace mir
