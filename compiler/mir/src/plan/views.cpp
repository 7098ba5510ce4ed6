#include "plan/views.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "mir/backend.h"
#include "mir/dims/logic.h"
#include "mir/ir/axes.h"
#include "mir/ir/ragged.h"
#include "mir/ops/traits.h"
#include "ops/slice_step.h"

namespace mir {
namespace {

// Neighbouring axes that one stride can walk.
struct Run {
  Dim extent;
  Dim stride;
};

std::vector<Run> runsFromInnermost(const View& view) {
  std::vector<Run> runs;
  for (int64_t axis = view.type.rank(); axis-- > 0;) {
    const Dim& extent = view.type.shape[axis];
    if (extent == 1) continue;
    if (!runs.empty() && view.strides[axis] == runs.back().stride * runs.back().extent) {
      runs.back().extent = runs.back().extent * extent;
    } else {
      runs.push_back({extent, view.strides[axis]});
    }
  }
  return runs;
}

void broadcastViews(std::span<View> views, const Shape& shape) {
  for (View& view : views) view = broadcastView(view, shape);
}

// Gives each matrix operand the batch axes of the result.
void broadcastBatches(std::span<View> matrices, const Shape& result) {
  for (View& view : matrices) {
    Shape shape = result;
    std::copy(view.type.shape.end() - 2, view.type.shape.end(), shape.end() - 2);
    view = broadcastView(view, shape);
  }
}

void normaliseProduct(ops::FullyConnected& op, std::span<View> operands, View& result) {
  operands[0] = transposeView(operands[0], op.permA);
  operands[1] = transposeView(operands[1], op.permB);
  const Axes undo = inverse(op.permResult);
  for (View& extra : operands.subspan(2)) extra = transposeView(extra, undo);
  result = transposeView(result, undo);
  op.permA.clear();
  op.permB.clear();
  op.permResult.clear();
  broadcastBatches(operands.first(2), result.type.shape);
}

void normaliseAttention(std::span<View> operands, const Shape& result) {
  broadcastBatches(operands.first(3), result);
  Shape scores = result;
  scores.back() = operands[1].type.shape[scores.size() - 2];
  broadcastViews(operands.subspan(3), scores);
}

void normaliseRaggedAttention(const ops::RaggedAttention& op, std::span<View> operands,
                              const Shape& result) {
  broadcastBatches(operands.first(3), result);
  size_t number = 0;
  for (View& extra : operands.subspan(firstExtraOperand(op))) {
    Shape scores = result;
    Dim& queries = scores[scores.size() - 2];
    scores.back() = isPerToken(op, ++number) ? std::exchange(queries, 1) : op.longest;
    extra = broadcastView(extra, scores);
    if (isPerToken(op, number)) extra.strides[scores.size() - 2] = 0;
  }
}

void normaliseGather(const ops::Gather& op, std::span<View> operands, const Shape& result) {
  const std::span<View> indices = operands.subspan(1);
  const int64_t trailing = operands[0].type.rank() - op.axis - std::ssize(indices);
  broadcastViews(indices, {result.begin() + op.axis, result.end() - trailing});
}

}  // namespace

Axes View::order() const {
  // An axis with no stride of its own stays behind the axis before it.
  std::vector<double> keys;
  double previous = HUGE_VAL;
  for (int64_t axis = 0; axis < type.rank(); ++axis) {
    if (type.shape[axis] != 1 && strides[axis] != 0) previous = std::abs(strides[axis].estimate());
    keys.push_back(previous);
  }
  Axes axes = identityPermutation(type.rank());
  std::stable_sort(axes.begin(), axes.end(),
                   [&](int64_t a, int64_t b) { return keys[a] > keys[b]; });
  return axes;
}

bool View::isDense(const Axes& order) const {
  const std::vector<Run> runs = runsFromInnermost(transposeView(*this, order));
  return runs.empty() || (runs.size() == 1 && runs[0].stride == 1);
}

BoundView bindView(const View& view, const Bindings& bindings) {
  BoundView bound = {.element = view.type.element, .rank = static_cast<int>(view.type.rank())};
  for (int axis = 0; axis < bound.rank; ++axis) {
    bound.shape[axis] = view.type.shape[axis].evaluate(bindings);
    bound.strides[axis] = view.strides[axis].evaluate(bindings);
  }
  return bound;
}

View denseView(size_t buffer, Type type, const Axes& order) {
  std::vector<Dim> strides(type.shape.size());
  Dim stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride = stride * type.shape[*axis];
  }
  return {buffer, std::move(type), 0, std::move(strides)};
}

View transposeView(View view, const Axes& perm) {
  view.type.shape = permuted(view.type.shape, perm);
  view.strides = permuted(view.strides, perm);
  return view;
}

View broadcastView(const View& view, const Shape& shape) {
  View result = {
      view.buffer, {view.type.element, shape}, view.offset, std::vector<Dim>(shape.size())};
  const size_t added = shape.size() - view.strides.size();
  for (size_t axis = 0; axis < view.strides.size(); ++axis) {
    const Dim& extent = view.type.shape[axis];
    // Whether an unrelated symbol broadcasts is settled when it is bound.
    const Dim steps = extent == shape[added + axis] ? 1 : isLess(1, extent);
    result.strides[added + axis] = view.strides[axis] * steps;
  }
  return result;
}

View sliceView(View view, const ops::Slice& slice) {
  Dim& stride = view.strides[slice.axis];
  view.offset = view.offset + slice.start * stride;
  if (slice.extent != 1) stride = stride * boundedStep(slice, view.type.shape[slice.axis]);
  view.type.shape[slice.axis] = slice.extent;
  return view;
}

std::optional<View> reshapeView(const View& view, const Shape& shape) {
  View result = {
      view.buffer, {view.type.element, shape}, view.offset, std::vector<Dim>(shape.size())};
  std::vector<Run> runs = runsFromInnermost(view);
  if (runs.empty() || product(shape) == 0) runs = {{1, 1}};
  // Each run must be covered exactly by whole axes. The last needs no proof: the sizes agree.
  size_t run = 0;
  Dim covered = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (run + 1 < runs.size() && covered == runs[run].extent) {
      ++run;
      covered = 1;
    }
    result.strides[axis] = runs[run].stride * covered;
    covered = covered * shape[axis];
  }
  if (run + 1 < runs.size()) return std::nullopt;
  return result;
}

Axes orderForReshape(const View& view, const Shape& shape) {
  const Shape& from = view.type.shape;
  Axes order = identityPermutation(view.type.rank());
  const Axes present = view.order();
  if (present.empty()) return order;
  const int64_t innermost = present.back();
  const Dim before = product(std::span(from).first(innermost));
  Dim covered = 1;
  for (const Dim& extent : shape) {
    if (covered == before && extent == from[innermost] && view.strides[innermost] == 1) {
      std::rotate(order.begin() + innermost, order.begin() + innermost + 1, order.end());
      break;
    }
    covered = covered * extent;
  }
  return order;
}

std::optional<View> viewThrough(const View& view, const Op& op) {
  if (const auto* transpose = std::get_if<ops::Transpose>(&op))
    return transposeView(view, transpose->perm);
  if (const auto* slice = std::get_if<ops::Slice>(&op)) return sliceView(view, *slice);
  if (const auto* broadcast = std::get_if<ops::Broadcast>(&op))
    return broadcastView(view, broadcast->shape);
  return reshapeView(view, std::get<ops::Reshape>(op).shape);
}

void normalise(Step& step) {
  const std::span<View> operands = step.operands;
  View& result = step.results[0];
  std::vector<ElementType> elements;
  for (const View& view : operands) elements.push_back(view.type.element);

  if (std::optional<Formula> formula = formulaOf(step.op, elements)) {
    step.op = ops::Elementwise{std::move(*formula)};
    broadcastViews(operands, result.type.shape);
  }
  if (epilogueOf(step.op) != nullptr)
    broadcastViews(operands.subspan(firstExtraOperand(step.op)), result.type.shape);
  if (auto* product = std::get_if<ops::FullyConnected>(&step.op))
    normaliseProduct(*product, operands, result);
  if (std::holds_alternative<ops::IntegerProduct>(step.op) ||
      std::holds_alternative<ops::IntegerConv>(step.op))
    broadcastViews(operands.subspan(2, 2), result.type.shape);
  if (std::holds_alternative<ops::Attention>(step.op))
    normaliseAttention(operands, result.type.shape);
  if (const auto* ragged = std::get_if<ops::RaggedAttention>(&step.op))
    normaliseRaggedAttention(*ragged, operands, result.type.shape);
  if (const auto* gather = std::get_if<ops::Gather>(&step.op))
    normaliseGather(*gather, operands, result.type.shape);
}

}  // namespace mir
