#include "mir/passes/extent_folding.h"

#include <algorithm>
#include <numeric>

#include "mir/builder.h"
#include "mir/dims/expression.h"
#include "mir/dims/limits.h"
#include "mir/dims/logic.h"
#include "mir/ops/cost.h"
#include "mir/ops/traits.h"

namespace mir {
namespace {

constexpr int64_t kMostExtents = 64;

using Dims = std::vector<Dim>;

bool isSmallAndStatic(Value value) {
  const std::optional<Extents> shape = staticExtents(value.shape());
  return shape && elementCount(*shape) <= kMostExtents;
}

// Rounds towards zero, as integer Div does.
Dim truncatedQuotient(const Dim& a, const Dim& b) {
  if (std::optional<Dim> exact = exactQuotient(a, b)) return *exact;
  if (b.isConstant() && provablyAtMost(1, b))
    return provablyAtMost(0, a) ? floorDiv(a, b) : max(floorDiv(a, b), min(ceilDiv(a, b), 0));
  const Dim signOfA = 1 - 2 * isLess(a, 0);
  const Dim signOfB = 1 - 2 * isLess(b, 0);
  return signOfA * signOfB * floorDiv(a * signOfA, b * signOfB);
}

std::optional<Dim> applyToExtents(Function function, ElementType type, const Dims& x) {
  const bool onBools = type == ElementType::Bool;
  // clang-format off
  switch (function) {
    case Function::Neg: return -x[0];
    case Function::Abs: return max(x[0], -x[0]);
    case Function::Relu: return max(x[0], 0);
    case Function::Add: return x[0] + x[1];
    case Function::Sub: return x[0] - x[1];
    case Function::Mul: return x[0] * x[1];
    case Function::Div: return truncatedQuotient(x[0], x[1]);
    case Function::Mod: return (x[0] - floorDiv(x[0], x[1]) * x[1]) * (1 - isEqual(x[1], 0));
    case Function::Rem: return (x[0] - truncatedQuotient(x[0], x[1]) * x[1]) * (1 - isEqual(x[1], 0));
    case Function::Min: return min(x[0], x[1]);
    case Function::Max: return max(x[0], x[1]);
    case Function::Equal: return isEqual(x[0], x[1]);
    case Function::Less: return isLess(x[0], x[1]);
    case Function::LessOrEqual: return 1 - isLess(x[1], x[0]);
    case Function::Select: return choose(x[0], x[1], x[2]);
    case Function::Not: return onBools ? std::optional(1 - x[0]) : std::nullopt;
    case Function::And: return onBools ? std::optional(min(x[0], x[1])) : std::nullopt;
    case Function::Or: return onBools ? std::optional(max(x[0], x[1])) : std::nullopt;
    default: return std::nullopt;
  }
  // clang-format on
}

// What the numbers of a formula come to together, as in div(k, n) * div(k, n).
int64_t valueAtSizeOne(const Dim& value) {
  std::set<std::string> symbols;
  value.collectSymbols(symbols);
  Bindings ones;
  for (const std::string& symbol : symbols) ones.set(symbol, 1);
  return value.evaluate(ones);
}

// Exporters compute with INT32_MAX or INT64_MAX, as when they turn a size of -1 into "to the end".
// That is left to each run: integers wrap where extents don't, and two such formulas can't be
// multiplied.
bool mayOverflow(const Dim& value, ElementType type) {
  if (value.isConstant()) return false;
  const int64_t largest = type == ElementType::I32 ? int64_t{1} << 23 : int64_t{1} << 29;
  return hasNumberAbove(value, largest) || hasNumberAbove(valueAtSizeOne(value), largest);
}

// div(x, k) + c is negative exactly where x + c * k is, which is easier to compare.
Dim withoutDivision(const Dim& number) {
  using enum DimExpression::Kind;
  const DimExpression whole = expressionOf(number);
  const Dim offset = whole.kind == Sum ? whole.arguments.back().constant().value_or(0) : 0;
  const DimExpression rest = expressionOf(number - offset);
  if (rest.kind != FloorDiv || !rest.arguments[1].isConstant()) return number;
  return rest.arguments[0] + offset * rest.arguments[1];
}

// Whether the graph's requirements rule out that `number` is negative, as a Conv's do for its
// result. Only the latest are read, so that the time stays linear in the graph's size.
bool isRequiredNonNegative(const Graph& graph, const Dim& number) {
  if (provablyAtMost(0, number)) return true;
  constexpr size_t kMostRead = 64;
  const std::span<const Requirement> all = graph.requirements();
  const std::span<const Requirement> latest = all.last(std::min(all.size(), kMostRead));
  const Dim claim = withoutDivision(number);
  return std::any_of(latest.begin(), latest.end(), [&](const Requirement& given) {
    return given.relation == Requirement::Relation::AtMost && given.left.isConstant() &&
           provablyAtMost(withoutDivision(given.right - given.left), claim);
  });
}

class ExtentFolder {
 public:
  ExtentFolder(const Operation& operation, Evaluator evaluator, std::vector<Dims> operands)
      : operation_(operation), evaluator_(evaluator), operands_(std::move(operands)) {}

  std::optional<Dims> fold() const {
    try {
      std::optional<Dims> folded = foldOrThrow();
      if (folded && computesIn32Bits()) requireToFitIn32Bits(*folded);
      return folded;
    } catch (const DimLimitError&) {
      return std::nullopt;  // Each run computes it, as it does any tensor.
    }
  }

 private:
  std::optional<Dims> foldOrThrow() const {
    const Op& op = operation_.op();
    if (isView(op) || operation_.as<ops::Concat>() != nullptr)
      return rearrange(op, 0, operands_.size());
    if (operation_.as<ops::Gather>() != nullptr) return gather();
    if (const auto* cast = operation_.as<ops::Cast>()) return convert(cast->to);
    if (const auto* apply = operation_.as<ops::Apply>()) return map(apply->function);
    if (const auto* reduce = operation_.as<ops::Reduce>()) return reduceAll(reduce->kind);
    return std::nullopt;
  }

  bool computesIn32Bits() const {
    const bool mayGrow = operation_.as<ops::Cast>() != nullptr ||
                         operation_.as<ops::Reduce>() != nullptr || operation_.is(Function::Add) ||
                         operation_.is(Function::Sub) || operation_.is(Function::Mul);
    return mayGrow && operation_.result().element() == ElementType::I32;
  }

  // A large enough input makes any formula wrap, and its extent would then be wrong in silence.
  void requireToFitIn32Bits(const Dims& values) const {
    for (const Dim& value : values) {
      if (value.isConstant()) continue;
      operation_.graph().require({max(value, -value), Requirement::Relation::AtMost, INT32_MAX,
                                  "a size must fit in 32 bits"});
    }
  }

  // Learns where an op moves the elements of some operands by running it on their positions.
  Dims rearrange(const Op& op, size_t first, size_t count,
                 std::span<const Tensor> indices = {}) const {
    Dims pool;
    std::vector<Tensor> positions;
    for (size_t i = first; i < first + count; ++i) {
      positions.emplace_back(ElementType::I64, *staticExtents(operation_.operand(i).shape()));
      const std::span<int64_t> elements = positions.back().elements<int64_t>();
      std::iota(elements.begin(), elements.end(), std::ssize(pool));
      pool.insert(pool.end(), operands_[i].begin(), operands_[i].end());
    }
    positions.insert(positions.end(), indices.begin(), indices.end());
    Dims result;
    for (const int64_t position : evaluator_(op, positions)[0].toIntegers())
      result.push_back(pool[position]);
    return result;
  }

  std::optional<Dims> gather() const {
    std::vector<Tensor> indices;
    for (const Value index : std::span(operation_.operands()).subspan(1)) {
      if (index.definedBy<ops::Constant>() == nullptr) return std::nullopt;
      indices.push_back(index.definedBy<ops::Constant>()->value);
    }
    return rearrange(operation_.op(), 0, 1, indices);
  }

  std::optional<Dims> convert(ElementType to) const {
    Dims result = operands_[0];
    if (to == ElementType::I64) return result;
    for (Dim& value : result) {
      if (to == ElementType::Bool) {
        value = 1 - isEqual(value, 0);
      } else if (to != ElementType::I32 || mayOverflow(value, to)) {
        return std::nullopt;
      } else if (const std::optional<int64_t> known = value.constant()) {
        value = static_cast<int32_t>(*known);
      }
    }
    return result;
  }

  std::optional<Dims> map(Function function) const {
    std::vector<Dims> columns;
    for (size_t i = 0; i < operands_.size(); ++i) {
      columns.push_back(rearrange(ops::Broadcast{operation_.result().shape()}, i, 1));
    }
    Dims result;
    for (size_t element = 0; element < columns[0].size(); ++element) {
      Dims arguments;
      for (const Dims& column : columns) arguments.push_back(column[element]);
      const std::optional<Dim> value = applyOnce(function, arguments);
      if (!value || mayOverflow(*value, operation_.result().element())) return std::nullopt;
      result.push_back(*value);
    }
    return result;
  }

  // Exporters ask whether a size is -1. Often only a requirement shows that it can't be.
  bool comparesSizeWithNegative(const Dims& pair) const {
    const auto holds = [&](const Dim& size, const Dim& other) {
      return provablyAtMost(other, -1) && isRequiredNonNegative(operation_.graph(), size);
    };
    return holds(pair[0], pair[1]) || holds(pair[1], pair[0]);
  }

  std::optional<Dim> applyOnce(Function function, const Dims& arguments) const {
    const std::optional<Extents> numbers = staticExtents(arguments);
    if (function == Function::Equal && !numbers && comparesSizeWithNegative(arguments)) return 0;
    if (!numbers) return applyToExtents(function, operation_.result().element(), arguments);
    std::vector<Tensor> scalars;
    for (size_t i = 0; i < numbers->size(); ++i) {
      const ElementType type = operation_.operand(i).element();
      scalars.push_back(Tensor::ofIntegers(type, {}, std::span(*numbers).subspan(i, 1)));
    }
    return evaluator_(operation_.op(), scalars)[0].toIntegers()[0];
  }

  std::optional<Dims> reduceAll(ops::Reduction kind) const {
    const Dims& values = operands_[0];
    if (product(operation_.result().shape()) != 1 || values.empty() ||
        kind == ops::Reduction::Mean) {
      return std::nullopt;
    }
    Dim total = values[0];
    for (const Dim& value : std::span(values).subspan(1)) {
      if (kind == ops::Reduction::Sum) total = total + value;
      if (kind == ops::Reduction::Product) total = total * value;
      if (kind == ops::Reduction::Min) total = min(total, value);
      if (kind == ops::Reduction::Max) total = max(total, value);
    }
    if (mayOverflow(total, operation_.result().element())) return std::nullopt;
    return Dims{total};
  }

  const Operation& operation_;
  Evaluator evaluator_;
  std::vector<Dims> operands_;
};

}  // namespace

bool mayHoldExtents(Value value) {
  return !isFloat(value.element()) && value.type().container == Container::None &&
         isSmallAndStatic(value);
}

std::optional<Dims> extentsHeldBy(Value value) {
  if (const auto* dims = value.definedBy<ops::Dims>()) return dims->values;
  const auto* constant = value.definedBy<ops::Constant>();
  if (constant == nullptr || !mayHoldExtents(value)) return std::nullopt;
  const std::vector<int64_t> values = constant->value.toIntegers();
  return Dims(values.begin(), values.end());
}

Value foldExtents(const Operation& operation, Evaluator evaluator) {
  const Value result = operation.result();
  if (operation.as<ops::Constant>() != nullptr || operation.as<ops::Input>() != nullptr ||
      operation.resultCount() > 1 || !mayHoldExtents(result) || !isStatic(operation.op()) ||
      !isAffordable(workOf(operation), 0)) {
    return {};
  }
  std::vector<Tensor> constants;
  for (const Value operand : operation.operands()) {
    const auto* known = operand.definedBy<ops::Constant>();
    if (known != nullptr && isSmallAndStatic(operand)) constants.push_back(known->value);
  }
  if (constants.size() == operation.operands().size()) {
    return constant(operation.graph(), evaluator(operation.op(), constants)[0]);
  }

  // Extents don't wrap, as narrower and unsigned integers do.
  using enum ElementType;
  const auto staysExact = [](ElementType type) {
    return type == I64 || type == I32 || type == Bool;
  };
  if (!staysExact(result.element())) return {};
  std::vector<Dims> operands;
  for (const Value operand : operation.operands()) {
    if (operand.element() == U64) return {};
    std::optional<Dims> held = extentsHeldBy(operand);
    if (!held) return {};
    operands.push_back(std::move(*held));
  }
  std::optional<Dims> folded = ExtentFolder(operation, evaluator, std::move(operands)).fold();
  if (!folded) return {};
  return dims(operation.graph(), std::move(*folded), *staticExtents(result.shape()),
              result.element());
}

}  // namespace mir
