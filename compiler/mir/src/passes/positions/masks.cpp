#include "passes/positions/masks.h"

#include <algorithm>
#include <unordered_set>

#include "mir/ir/walks.h"
#include "mir/ops/traits.h"
#include "mir/passes/expression.h"
#include "mir/support/format.h"
#include "passes/matching.h"

namespace mir {
namespace {

using enum Function;

// Expressions share their parts, so a walk over one must be cut short.
constexpr int kMostVisits = 4096;

bool anyLeaf(const Expression& x, const auto& holds, int& budget) {
  const std::optional<Function> function = x.function();
  if (!function) return holds(x);
  for (size_t i = 0; i < arityOf(*function) && --budget > 0; ++i) {
    if (anyLeaf(x.argument(i), holds, budget)) return true;
  }
  return false;
}

bool readsScores(const Expression& x) {
  int budget = kMostVisits;
  return !x.value() && (anyLeaf(
                            x, [](const Expression& leaf) { return leaf.isRawResult(); }, budget) ||
                        budget <= 0);
}

// Whether it is made of a number that is large enough to mask, or is a float input, which may be.
bool mayMask(const Expression& x, int& budget) {
  const auto isHuge = [&budget](const Expression& leaf) {
    if (!isFloat(leaf.element()) || leaf.isRawResult()) return false;
    if (const std::optional<double> number = leaf.number()) return std::abs(*number) >= -kMasked;
    const Operation& producer = leaf.value().producer();
    if (isView(producer.op()))
      return --budget > 0 && mayMask(Expression(producer.operand(0)), budget);
    return producer.as<ops::Input>() != nullptr;
  };
  return anyLeaf(x, isHuge, budget);
}

// Follows the formula from its result, with 0 for the scores and for any bias.
class LevelFinder {
 public:
  explicit LevelFinder(Graph& graph) : graph_(graph) {}

  // Null if a function comes between a mask and the softmax.
  Value levelsOf(const Expression& x) {
    if (--budget_ <= 0) return {};
    if (int budget = kMostVisits; !mayMask(x, budget)) return zero();
    if (x.is(Cast) && isFloat(x.argument(0).element())) return levelsOf(x.argument(0));
    if (x.is(Add) || x.is(Max)) {
      const Value a = levelsOf(x.argument(0));
      const Value b = levelsOf(x.argument(1));
      if (!a || !b) return {};
      if (x.is(Max)) return maximum(a, b);
      if (a == zero_ || b == zero_) return a == zero_ ? b : a;
      return a + b;
    }
    if (x.is(Select) && !readsScores(x.argument(0))) {
      const Value yes = levelsOf(x.argument(1));
      const Value no = levelsOf(x.argument(2));
      return yes && no ? select(x.argument(0).materialise(graph_), yes, no) : Value();
    }
    if (!readsScores(x)) return cast(x.materialise(graph_), ElementType::F32);
    if (!x.is(Sub) || readsScores(x.argument(1))) return {};
    const Value rest = levelsOf(x.argument(0));
    return rest ? rest - cast(x.argument(1).materialise(graph_), ElementType::F32) : Value();
  }

  Value zero() {
    if (!zero_) zero_ = scalar(graph_, ElementType::F32, 0);
    return zero_;
  }

 private:
  Graph& graph_;
  Value zero_;
  int budget_ = kMostVisits;
};

bool dependsOnAnInput(Value x) {
  std::unordered_set<const Operation*> seen;
  std::vector<const Operation*> cone;
  appendCone(
      x, [&](Value each) { return seen.insert(&each.producer()).second; }, cone);
  return std::any_of(cone.begin(), cone.end(),
                     [](const Operation* each) { return each->as<ops::Input>() != nullptr; });
}

}  // namespace

AttentionMask::AttentionMask(const Operation& attention) : attention_(attention) {
  const Formula& formula = attention.as<ops::Attention>()->scores;
  LevelFinder finder(attention.graph());
  std::vector<Value> operands = {Value()};
  const auto extras = std::span(attention.operands()).subspan(firstExtraOperand(attention.op()));
  operands.insert(operands.end(), extras.begin(), extras.end());
  levels_ = formula.empty() ? finder.zero() : finder.levelsOf(Expression(formula, operands));
  if (!levels_) {
    obstacle_ = fmt::format("{} changes its scores after it masks them", attention.describe());
  } else if (!dependsOnAnInput(levels_)) {
    obstacle_ = fmt::format("{} has no mask of {} or below that comes from an input",
                            attention.describe(), kMasked);
  } else {
    levels_ = withRank(levels_, attention.result().rank());
  }
}

// As [batch, the kept axis].
Value AttentionMask::reduceHeads(ops::Reduction kind, Value x, int64_t keptAxis) const {
  Axes others;
  for (int64_t axis = 1; axis < x.rank(); ++axis) {
    if (axis != keptAxis && x.extent(axis) != 1) others.push_back(axis);
  }
  if (!others.empty()) x = reduce(kind, x, others);
  const Dim& length = attention_.operand(keptAxis + 1 == x.rank() ? 1 : 0).extent(-2);
  return broadcastTo(reshape(x, {x.extent(0), x.extent(keptAxis)}),
                     {attention_.result().extent(0), length});
}

// Each comparison is negated, so that NaN errs on the side of computing.

Value AttentionMask::seenKeys() const {
  const Value highest = reduceHeads(ops::Reduction::Max, levels_, levels_.rank() - 1);
  return apply(Not, {apply(LessOrEqual, {highest, scalarLike(highest, kMasked)})});
}

Value AttentionMask::blindQueries() const {
  constexpr double kClear = kMasked / 10;
  const Value ofEachHead = reduce(ops::Reduction::Max, levels_, {levels_.rank() - 1});
  const Value lowest = reduceHeads(ops::Reduction::Min, ofEachHead, levels_.rank() - 2);
  return apply(Not, {less(scalarLike(lowest, kClear), lowest)});
}

}  // namespace mir
