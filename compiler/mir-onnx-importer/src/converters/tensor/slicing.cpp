// Slice. Exporters write "to the end" and "one element" as extreme integers, which must not reach
// the arithmetic of extents or strides.

#include "converters/tensor/slicing.h"

#include <algorithm>

#include "converters/common/builders.h"
#include "converters/common/extent_limits.h"
#include "converters/common/node_checks.h"
#include "converters/families.h"
#include "mir/dims/logic.h"
#include "mir/ir/axes.h"
#include "shape_inference/constant_evaluation.h"
#include "shape_inference/dynamic_extents.h"

namespace mir::onnx {
namespace {

enum Input : uint8_t { kData, kStarts, kEnds, kAxes, kSteps };

// No tensor has more elements.
constexpr int64_t kLongestAxis = int64_t{1} << 36;

using Bounds = std::vector<std::optional<Dim>>;

// Where `index` lies on an axis of `extent`, clamped to [low, high].
Dim resolveIndex(const Dim& index, const Dim& extent, const Dim& low, const Dim& high) {
  // An extent is never negative, whether or not its formula shows that.
  const bool isOrdered = high - low == extent;
  if (provablyAtMost(kLongestAxis, index)) return high;
  if (provablyAtMost(index, -kLongestAxis - 1)) return isOrdered ? low : min(low, high);
  if (index == 0 && high == extent) return 0;
  const Dim fromStart = min(index, high);
  const Dim fromEnd = max(index + extent, low);
  return choose(isLess(index, 0), isOrdered ? fromEnd : min(fromEnd, high), fromStart);
}

// The same, for an index that is computed from data.
Value resolveIndex(Value index, Value extent, Value low, Value high) {
  return clamp(select(less(index, scalarLike(index, 0)), index + extent, index), low, high);
}

Value gatherSteps(Value x, int64_t axis, Value first, const Dim& length, Value step) {
  return gather(x, {first + iota(x.graph(), length) * step}, axis);
}

// The elements from `first` on that lie less than `span` away from it.
Value sliceSpan(Value x, int64_t axis, const Dim& first, const Dim& span, int64_t step) {
  if (step >= kLongestAxis || step <= -kLongestAxis)
    return slice(x, axis, first, min(max(span, 0), 1));
  const Dim steps = ceilDiv(span, std::abs(step));
  const Dim length = steps == x.extent(axis) ? steps : max(steps, 0);
  // Views multiply their steps, so a few long ones would overflow a stride.
  constexpr int64_t kLongestStepOfView = 1 << 16;
  const bool isView = std::abs(step) <= kLongestStepOfView && isSimpleOffset(x, axis, first);
  if (isView) return slice(x, axis, first, length, step);
  return gatherSteps(x, axis, dimValue(x.graph(), first), length, dimValue(x.graph(), step));
}

Value sliceAxis(Value x, int64_t axis, const Dim& start, const Dim& end, int64_t step) {
  const Dim& extent = x.extent(axis);
  const Dim high = step > 0 ? extent : extent - 1;
  const Dim first = resolveIndex(start, extent, 0, high);
  const Dim last = resolveIndex(end, extent, step > 0 ? 0 : -1, high);
  return sliceSpan(x, axis, first, step > 0 ? last - first : first - last, step);
}

// The same, where a bound is computed from data.
Value sliceAxis(const Node& node, Value x, int64_t axis, Value start, Value end, int64_t step) {
  const Value extent = extentLike(start, x.extent(axis));
  const Value high = step > 0 ? extent : extent - 1;
  const Value first = resolveIndex(start, extent, scalarLike(start, 0), high);
  const Value last = resolveIndex(end, extent, scalarLike(end, step > 0 ? 0 : -1), high);
  const Dim span = measure(node, apply(Function::Relu, {step > 0 ? last - first : first - last}));
  return sliceSpan(x, axis, measure(node, apply(Function::Relu, {first})), span, step);
}

// The same, where the step is not a constant.
Value sliceAxis(const Node& node, Value x, int64_t axis, Value start, Value end, Value step) {
  const Value zero = scalarLike(step, 0);
  requireAtRunTime(node, apply(Function::Not, {equal(step, zero)}), "a step can't be 0");
  const Value extent = extentLike(step, x.extent(axis));
  const Value shift = select(less(step, zero), scalarLike(step, -1), zero);
  const Value first = resolveIndex(start, extent, zero, extent + shift);
  const Value last = resolveIndex(end, extent, shift, extent + shift);
  return gatherSteps(x, axis, first, measure(node, countSteps(first, last, step)), step);
}

Value sliceAxes(const Node& node, const Bounds& starts, const Bounds& ends, const Bounds& steps) {
  Value x = node.input(kData);
  const Axes axes = normalisedAxes(
      node.integersFrom("axes", kAxes).value_or(identityPermutation(std::ssize(starts))), x.rank());
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("starts, ends, axes and steps must be equally long");
  }
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    const auto given = [&](Input input) { return elementOf(node.input(input), i); };
    const std::optional<int64_t> step = steps[i] ? steps[i]->constant() : std::nullopt;
    if (step == 0) fail("a step can't be 0");
    if (!step) {
      x = sliceAxis(node, x, axes[i], given(kStarts), given(kEnds), given(kSteps));
    } else if (starts[i] && ends[i]) {
      x = sliceAxis(x, axes[i], *starts[i], *ends[i], *step);
    } else {
      x = sliceAxis(node, x, axes[i], given(kStarts), given(kEnds), *step);
    }
  }
  return x;
}

Value sliceByAttributes(const Node& node) {
  const std::vector<int64_t> starts = node.integers("starts");
  const std::vector<int64_t> ends = node.integers("ends");
  return sliceAxes(node, {starts.begin(), starts.end()}, {ends.begin(), ends.end()},
                   Bounds(starts.size(), 1));
}

Value sliceByInputs(const Node& node) {
  const Bounds starts = knownElements(node.input(kStarts));
  const Bounds ends = knownElements(node.input(kEnds));
  const Bounds steps =
      node.has(kSteps) ? knownElements(node.input(kSteps)) : Bounds(starts.size(), 1);
  return sliceAxes(node, starts, ends, steps);
}

}  // namespace

Value sliceAtRunTime(const Node& node, Value x, int64_t axis, Value start, Value length) {
  return sliceAxis(node, x, axis, start, start + length, 1);
}

std::vector<Converter> slicingConverters() {
  return {
      {"Slice", 1, sliceByAttributes},
      {"Slice", 10, sliceByInputs},
      {"DynamicSlice", 1, sliceByInputs},
  };
}

}  // namespace mir::onnx
