#include "passes/positions/tokens.h"

#include <algorithm>

#include "mir/builder.h"
#include "mir/ir/axes.h"
#include "mir/ops/traits.h"

namespace mir {
namespace {

// As operands broadcast: from the last axis.
Axes alignedAxes(const Operation& operation, int64_t axis) {
  Axes axes;
  for (const Value operand : operation.operands())
    axes.push_back(std::max(axis - (operation.result().rank() - operand.rank()), kNoAxis));
  return axes;
}

// The axis of `shape` that has this extent, and so many elements before it.
int64_t findAxis(const Shape& shape, const Dim& before, const Dim& extent) {
  Dim covered = 1;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (covered == before && shape[axis] == extent) return axis;
    covered = covered * shape[axis];
  }
  return kNoAxis;
}

Dim elementsBefore(Value value, int64_t axis) {
  return product(std::span(value.shape()).first(axis));
}

int64_t through(const Axes& perm, int64_t axis) {
  return perm.empty() || axis == kNoAxis ? axis : perm[axis];
}

// One overload for each op that can keep positions apart.
class AxisTracer {
 public:
  using Result = std::optional<Axes>;

  AxisTracer(const Operation& operation, int64_t axis)
      : operation_(operation),
        axis_(axis),
        last_(operation.result().rank() - 1),
        aligned_(alignedAxes(operation, axis)) {}

  // Mixing is the safe answer for an op that is not named here.
  Result operator()(const auto& /*op*/) const { return std::nullopt; }

  Result operator()(const ops::Apply& /*op*/) const { return aligned_; }
  Result operator()(const ops::Cast& /*op*/) const { return aligned_; }
  Result operator()(const ops::Elementwise& /*op*/) const { return aligned_; }
  Result operator()(const ops::Broadcast& /*op*/) const { return aligned_; }
  Result operator()(const ops::Slice& op) const { return unlessAlong(op.axis); }
  Result operator()(const ops::Concat& op) const { return unlessAlong(op.axis); }
  Result operator()(const ops::Softmax& op) const { return unlessAlong(op.axis); }
  Result operator()(const ops::Cumulative& op) const { return unlessAlong(op.axis); }
  Result operator()(const ops::Norm& /*op*/) const { return unlessAlong(last_); }
  Result operator()(const ops::TopK& /*op*/) const { return unlessAlong(last_); }
  Result operator()(const ops::Transpose& op) const { return Axes{op.perm[axis_]}; }
  Result operator()(const ops::PackedProduct& /*op*/) const { return withSharedWeights(3); }
  Result operator()(const ops::IntegerProduct& /*op*/) const { return withSharedWeights(1); }

  Result operator()(const ops::Reduce& op) const {
    return std::count(op.axes.begin(), op.axes.end(), axis_) == 0 ? Result(aligned_) : std::nullopt;
  }

  Result operator()(const ops::Reshape& /*op*/) const {
    const Value result = operation_.result();
    const int64_t found = findAxis(operation_.operand(0).shape(), elementsBefore(result, axis_),
                                   result.extent(axis_));
    return found != kNoAxis ? Result(Axes{found}) : std::nullopt;
  }

  Result operator()(const ops::Gather& op) const {
    const Value data = operation_.operand(0);
    const int64_t count = std::ssize(operation_.operands()) - 1;
    const int64_t end = last_ + 1 - (data.rank() - op.axis - count);
    Axes axes(count + 1, kNoAxis);
    if (axis_ < op.axis || axis_ >= end) {
      axes[0] = axis_ < op.axis ? axis_ : aligned_[0];
      return axes;
    }
    for (int64_t i = 1; i <= count; ++i)
      axes[i] = std::max(axis_ - (end - operation_.operand(i).rank()), kNoAxis);
    return axes;
  }

  Result operator()(const ops::FullyConnected& op) const {
    const int64_t raw = through(op.permResult, axis_);
    if (raw == last_) return std::nullopt;
    const Axes ofRaw = alignedAxes(operation_, raw);
    Axes axes = aligned_;
    axes[0] = through(op.permA, ofRaw[0]);
    axes[1] = raw == last_ - 1 ? kNoAxis : through(op.permB, ofRaw[1]);
    return axes;
  }

  Result operator()(const ops::Attention& /*op*/) const {
    return axis_ == last_ - 1 ? withSharedWeights(2) : unlessAlong(last_);
  }

 private:
  Result unlessAlong(int64_t mixed) const {
    return axis_ != mixed ? Result(aligned_) : std::nullopt;
  }

  // Every row of operand 0 meets the whole of the next `count`.
  Result withSharedWeights(size_t count) const {
    Result axes = unlessAlong(last_);
    if (axes) std::fill_n(axes->begin() + 1, count, kNoAxis);
    return axes;
  }

  const Operation& operation_;
  int64_t axis_;
  int64_t last_;
  Axes aligned_;
};

// For a Reshape that merges the batch and the sequence, or splits them.
std::optional<TokenAxes> acrossMerge(const Tokens& tokens, Value from, TokenAxes axes, Value to) {
  if (axes.batch == kNoAxis) return std::nullopt;
  const Dim before = elementsBefore(from, axes.batch);
  if (axes.areMerged()) {
    const TokenAxes split = {findAxis(to.shape(), before, tokens.batch),
                             findAxis(to.shape(), before * tokens.batch, tokens.length)};
    const bool isFound = split.batch != kNoAxis && split.sequence == split.batch + 1;
    return isFound ? std::optional(split) : std::nullopt;
  }
  const int64_t merged = findAxis(to.shape(), before, tokens.batch * tokens.length);
  if (axes.sequence != axes.batch + 1 || merged == kNoAxis) return std::nullopt;
  return TokenAxes{merged, merged};
}

}  // namespace

std::optional<Axes> operandAxesOf(const Operation& operation, int64_t axis) {
  return std::visit(AxisTracer(operation, axis), operation.op());
}

bool Tokens::areAllIn(Value value, TokenAxes axes) const {
  if (axes.sequence == kNoAxis) return false;
  if (axes.areMerged()) return value.extent(axes.batch) == batch * length;
  const Dim rows = axes.batch == kNoAxis ? 1 : value.extent(axes.batch);
  return rows == batch && value.extent(axes.sequence) == length;
}

std::optional<std::vector<TokenAxes>> Tokens::inOperands(const Operation& operation,
                                                         TokenAxes result) const {
  const std::optional<Axes> sequences = operandAxesOf(operation, result.sequence);
  std::optional<Axes> batches = Axes(operation.operands().size(), kNoAxis);
  if (result.batch != kNoAxis) batches = operandAxesOf(operation, result.batch);
  if (!sequences || !batches) {
    if (operation.as<ops::Reshape>() == nullptr) return std::nullopt;
    const auto axes = acrossMerge(*this, operation.result(), result, operation.operand(0));
    return axes ? std::optional(std::vector{*axes}) : std::nullopt;
  }

  std::vector<TokenAxes> all;
  for (size_t i = 0; i < operation.operands().size(); ++i) {
    const TokenAxes axes = {(*batches)[i], (*sequences)[i]};
    const auto varies = [&](int64_t axis) {
      return axis != kNoAxis && operation.operand(i).extent(axis) != 1;
    };
    // It would need an axis for the tokens, and has none.
    if (varies(axes.batch) && axes.sequence == kNoAxis) return std::nullopt;
    all.push_back(varies(axes.batch) || varies(axes.sequence) ? axes : TokenAxes());
  }
  return all;
}

std::optional<TokenAxes> Tokens::inResult(const Operation& operation, size_t operand,
                                          TokenAxes axes) const {
  const Value result = operation.result();
  for (int64_t sequence = 0; sequence < result.rank(); ++sequence) {
    for (int64_t row = kNoAxis; row < (batch == 1 ? 0 : result.rank()); ++row) {
      const TokenAxes candidate = {row, sequence};
      if (!areAllIn(result, candidate)) continue;
      const std::optional<std::vector<TokenAxes>> operands = inOperands(operation, candidate);
      if (operands && (*operands)[operand] == axes) return candidate;
    }
  }
  return std::nullopt;
}

Value Tokens::leading(Value value, TokenAxes axes) const {
  Shape shape = value.shape();
  if (axes.areMerged()) {
    shape[axes.batch] = batch * length;
    const Value whole = moveAxis(broadcastTo(value, shape), axes.batch, 0);
    shape = whole.shape();
    shape[0] = length;
    shape.insert(shape.begin(), batch);
    return reshape(whole, shape);
  }
  if (axes.batch == kNoAxis) {
    value = unsqueeze(moveAxis(value, axes.sequence, 0), 0);
  } else {
    value = moveAxis(value, axes.sequence, 0);
    value = moveAxis(value, axes.batch + (axes.batch < axes.sequence ? 1 : 0), 0);
  }
  shape = value.shape();
  shape[0] = batch;
  shape[1] = length;
  return broadcastTo(value, shape);
}

Value Tokens::restored(Value value, TokenAxes axes) {
  if (axes.batch == kNoAxis || axes.areMerged()) {
    Shape shape(value.shape().begin() + 1, value.shape().end());
    shape[0] = shape[0] * value.extent(0);
    return moveAxis(reshape(value, shape), 0, axes.sequence);
  }
  value = moveAxis(value, 0, axes.batch + (axes.batch < axes.sequence ? 1 : 0));
  return moveAxis(value, 0, axes.sequence);
}

}  // namespace mir
