#include "windows/sliding_window.h"

#include <algorithm>
#include <utility>

#include "mir/ir/axes.h"

namespace mir::cpu {

int64_t SlidingWindow::Axis::tapsBelow(int64_t limit, int64_t index) const {
  const int64_t room = limit - startOf(index);
  if (room <= 0) return 0;
  return std::min(kernel, dilation == 1 ? room : (room + dilation - 1) / dilation);
}

Axes channelsLast(int64_t rank) {
  Axes order = identityPermutation(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

std::optional<Axes> denseChannelsLast(const Operation& /*operation*/, const View& view) {
  const Axes order = channelsLast(view.type.rank());
  return view.isDense(order) ? std::nullopt : std::optional(order);
}

std::optional<Axes> contiguousChannels(const Operation& operation, const View& view) {
  const bool isSlice = view.type.shape[1] != 1 && view.strides[1] == 1;
  return isSlice ? std::nullopt : denseChannelsLast(operation, view);
}

SlidingWindow::SlidingWindow(const ops::Window& window, std::span<const int64_t> kernel,
                             const Launch& launch)
    : rank_(static_cast<int>(kernel.size())),
      batchStride_(launch.operands[0].strides[0]),
      positions_(launch.results[0].shape[0]) {
  const BoundView& x = launch.operands[0];
  for (int i = 0; i < rank_; ++i) {
    axes_[i] = {.input = x.shape[i + 2],
                .inputStride = x.strides[i + 2],
                .output = launch.results[0].shape[i + 2],
                .kernel = kernel[i],
                .stride = window.strides[i],
                .dilation = window.dilations[i],
                .padBefore = window.padsBefore[i].evaluate(launch.bindings),
                .padAfter = window.padsAfter[i].evaluate(launch.bindings)};
    positions_ *= axes_[i].output;
    taps_ *= kernel[i];
  }
}

std::optional<int64_t> SlidingWindow::pointwisePitch(int64_t channels) const {
  std::optional<int64_t> pitch;
  int64_t inner = 1;
  const auto continuesWith = [&](int64_t extent, int64_t stride) {
    if (extent == 1) return true;
    if (!pitch) pitch = stride;
    return stride == *pitch * std::exchange(inner, inner * extent);
  };
  for (int i = rank_; i-- > 0;) {
    const Axis& axis = axes_[i];
    if (axis.kernel != 1 || axis.stride != 1 || axis.padBefore != 0 || axis.padAfter != 0 ||
        !continuesWith(axis.input, axis.inputStride))
      return std::nullopt;
  }
  if (!continuesWith(positions_ / inner, batchStride_)) return std::nullopt;
  return pitch.value_or(channels);
}

SlidingWindow::Cursor SlidingWindow::cursorAt(int64_t position) const {
  Cursor cursor;
  for (int i = rank_; i-- > 0;) {
    cursor.index[i] = position % axes_[i].output;
    position /= axes_[i].output;
  }
  cursor.batch = position;
  return cursor;
}

int64_t SlidingWindow::positionsAlike(const Cursor& cursor) const {
  const Axis& axis = axes_[rank_ - 1];
  const int64_t index = cursor.index[rank_ - 1];
  const int64_t start = index * axis.stride - axis.padBefore;
  const int64_t room = axis.input - 1 - (start + (axis.kernel - 1) * axis.dilation);
  return start < 0 || room < 0 ? 1 : std::min(room / axis.stride + 1, axis.output - index);
}

void SlidingWindow::advance(Cursor& cursor, int64_t count) const {
  cursor.index[rank_ - 1] += count - 1;
  for (int i = rank_; i-- > 0;) {
    ++cursor.index[i];
    if (cursor.index[i] < axes_[i].output) return;
    cursor.index[i] = 0;
  }
  ++cursor.batch;
}

std::optional<int64_t> SlidingWindow::startOfLine(const Cursor& cursor, int64_t number) const {
  int64_t offset = cursor.batch * batchStride_;
  for (int i = rank_ - 1; i-- > 0;) {
    const Axis& axis = axes_[i];
    // The outermost axis takes what is left, without a division.
    const int64_t tap = i == 0 ? number : number % axis.kernel;
    number = i == 0 ? 0 : number / axis.kernel;
    const int64_t index = cursor.index[i] * axis.stride + tap * axis.dilation - axis.padBefore;
    if (index < 0 || index >= axis.input) return std::nullopt;
    offset += index * axis.inputStride;
  }
  return offset;
}

SlidingWindow::Line SlidingWindow::line(const Cursor& cursor, int64_t number) const {
  const std::optional<int64_t> start = startOfLine(cursor, number);
  if (!start) return {0, 0, 0};
  const Axis& axis = axes_[rank_ - 1];
  const int64_t index = cursor.index[rank_ - 1];
  const int64_t first = axis.tapsBelow(0, index);
  const int64_t last = axis.tapsBelow(axis.input, index);
  return {*start + (axis.startOf(index) + first * axis.dilation) * axis.inputStride, first, last};
}

}  // namespace mir::cpu
