#include <algorithm>
#include <cfloat>
#include <cmath>

#include "converters/common/builders.h"
#include "converters/common/node_checks.h"
#include "converters/control_flow/loops.h"
#include "converters/families.h"
#include "mir/ir/axes.h"

namespace mir::onnx {
namespace {

using enum Function;
using ops::Reduction;
using Lowering = std::function<Value(Value, const Axes&)>;

Value sum(Value x, const Axes& axes) { return reduce(Reduction::Sum, x, axes); }

Lowering plain(Reduction kind) {
  return [kind](Value x, const Axes& axes) { return reduce(kind, x, axes); };
}

// As in onnxruntime, the mean of nothing is 0, where the IR's is NaN.
Value mean(Value x, const Axes& axes) {
  const Value y = reduce(Reduction::Mean, x, axes);
  Dim hasElements = 1;
  for (const int64_t axis : axes) hasElements = min(hasElements, x.extent(axis));
  if (hasElements == 1 || !isFloat(x.element())) return y;
  return select(dims(x.graph(), {hasElements}, {}, ElementType::Bool), y, scalarLike(y, 0));
}

// Integers have no roots or logarithms, and float16 would overflow in between.
Lowering widened(const Lowering& lower) {
  return [lower](Value x, const Axes& axes) {
    const ElementType wide = isFloat(x.element()) ? accumulatorOf(x.element()) : ElementType::F64;
    return cast(lower(cast(x, wide), axes), x.element());
  };
}

Value logSumExp(Value x, const Axes& axes) {
  // Subtracting an infinite maximum would give NaN.
  const Value limit = scalarLike(x, x.element() == ElementType::F64 ? DBL_MAX : FLT_MAX);
  const Value shift = minimum(maximum(reduce(Reduction::Max, x, axes), apply(Neg, {limit})), limit);
  return apply(Log, {sum(apply(Exp, {x - shift}), axes)}) + shift;
}

Value lowerReduction(const Node& node, const Lowering& lower) {
  const Value x = node.input(0);
  Axes axes = normalisedAxes(node.integersFrom("axes", 1).value_or(Axes()), x.rank());
  if (axes.empty() && !node.flag("noop_with_empty_axes")) axes = identityPermutation(x.rank());
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  const Value y = lower(x, axes);
  if (node.flag("keepdims", true)) return y;
  Shape shape = y.shape();
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) shape.erase(shape.begin() + *axis);
  return reshape(y, shape);
}

// Before opset 13, it covers all the axes from `axis` on.
Value lowerSoftmax(const Node& node, Value (*normalise)(Value x, int64_t axis)) {
  const Value x = node.input(0);
  const bool flattens = node.version() < 13;
  const int64_t axis = normalisedAxis(node.integer("axis", flattens ? 1 : -1), x.rank());
  if (!flattens) return normalise(x, axis);
  return reshape(normalise(flattenFrom(x, axis), axis), x.shape());
}

// The position of the largest or smallest element along an axis, which stays with extent 1.
// Two reductions, which every backend has. NaN counts as the extreme.
Value argExtreme(Reduction kind, Value x, int64_t axis, bool prefersLast = false) {
  Value isBest = equal(x, reduce(kind, x, {axis}));
  if (isFloat(x.element())) isBest = apply(Or, {isBest, apply(IsNaN, {x})});
  const Value positions = positionsAlong(x.graph(), x.shape(), axis);
  const Value never = extentLike(positions, prefersLast ? 0 : x.extent(axis) - 1);
  return reduce(prefersLast ? Reduction::Max : Reduction::Min, select(isBest, positions, never),
                {axis});
}

Value lowerArgExtreme(const Node& node, Reduction kind) {
  const Value x = node.input(0);
  const int64_t axis = normalisedAxis(node.integer("axis", 0), x.rank());
  x.graph().require({1, Requirement::Relation::AtMost, x.extent(axis), "the axis can't be empty"});
  const Value position = argExtreme(kind, x, axis, node.flag("select_last_index"));
  return node.flag("keepdims", true) ? position : squeeze(position, axis);
}

Value lowerHardmax(const Node& node) {
  const Value x = node.input(0);
  const bool flattens = node.version() < 13;
  const int64_t axis = normalisedAxis(node.integer("axis", flattens ? 1 : -1), x.rank());
  const Value rows = flattens ? flattenFrom(x, axis) : x;
  const Value isBest = equal(argExtreme(Reduction::Max, rows, axis),
                             positionsAlong(node.graph(), rows.shape(), axis));
  return reshape(cast(isBest, x.element()), x.shape());
}

Value lowerCumulative(const Node& node, Reduction kind) {
  Value x = node.input(0);
  const int64_t axis = normalisedAxis(constantInteger(node, 1), x.rank());
  if (node.flag("reverse")) x = reversed(x, axis);
  if (node.flag("exclusive")) {
    const Value start = scalarLike(x, kind == Reduction::Product ? 1 : 0);
    x = slice(padWithConstant(x, axis, 1, 0, start), axis, 0, x.extent(axis));
  }
  const Value y = node.graph().add(ops::Cumulative{kind, axis}, {x});
  return node.flag("reverse") ? reversed(y, axis) : y;
}

Value lowerLogCumSumExp(const Node& node) {
  const Value x = cast(node.input(0), accumulatorOf(node.input(0).element()));
  const int64_t axis = normalisedAxis(node.integer("axis", 0), x.rank());
  const Value rows = moveAxis(x, axis, 0);
  const Value start =
      filled(node.graph(), x.element(), {rows.shape().begin() + 1, rows.shape().end()}, -HUGE_VAL);
  const auto step = [](BodyBuilder& /*body*/, std::span<const Value> total,
                       std::span<const Value> next) {
    // Two equal infinities have no difference.
    const Value gap =
        select(equal(total[0], next[0]), scalarLike(next[0], 0), apply(Abs, {total[0] - next[0]}));
    const Value sum = maximum(total[0], next[0]) + apply(Log1p, {apply(Exp, {apply(Neg, {gap})})});
    return Results{sum, sum};
  };
  const Value totals = buildScan(node, {start}, {rows}, step)[1];
  return cast(moveAxis(totals, 0, axis), node.input(0).element());
}

}  // namespace

std::vector<Converter> reductionConverters() {
  std::vector<Converter> rows = {

      {"ArgMax", 1, [](const Node& n) { return lowerArgExtreme(n, Reduction::Max); }},
      {"ArgMin", 1, [](const Node& n) { return lowerArgExtreme(n, Reduction::Min); }},
      {"CumSum", 11, [](const Node& n) { return lowerCumulative(n, Reduction::Sum); }},
      {"CumProd", 26, [](const Node& n) { return lowerCumulative(n, Reduction::Product); }},
      {"LogCumSumExp", 29, lowerLogCumSumExp},
      {"Hardmax", 1, lowerHardmax},
      {"Softmax", 1, [](const Node& n) { return lowerSoftmax(n, softmax); }},
      {"LogSoftmax", 1, [](const Node& n) { return lowerSoftmax(n, logSoftmax); }},
  };
  const std::vector<std::pair<const char*, Lowering>> reductions = {
      {"ReduceSum", plain(Reduction::Sum)},
      {"ReduceMean", mean},
      {"ReduceProd", plain(Reduction::Product)},
      {"ReduceMin", plain(Reduction::Min)},
      {"ReduceMax", plain(Reduction::Max)},
      {"ReduceL1", [](Value x, const Axes& axes) { return sum(apply(Abs, {x}), axes); }},
      {"ReduceSumSquare", [](Value x, const Axes& axes) { return sum(x * x, axes); }},
      {"ReduceL2",
       widened([](Value x, const Axes& axes) { return apply(Sqrt, {sum(x * x, axes)}); })},
      {"ReduceLogSum",
       widened([](Value x, const Axes& axes) { return apply(Log, {sum(x, axes)}); })},
      {"ReduceLogSumExp", widened(logSumExp)}};
  for (const auto& [name, lower] : reductions) {
    rows.push_back({name, 1, [f = lower](const Node& n) { return lowerReduction(n, f); }});
  }
  return rows;
}

}  // namespace mir::onnx
