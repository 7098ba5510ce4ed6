#include "loops/loop_nest.h"

#include <algorithm>

namespace mir::cpu {

LoopNest::LoopNest(std::span<const BoundView> operands, const BoundView& result)
    : operands_(operands), result_(result), viewCount_(operands.size() + 1) {
  for (size_t i = 0; i < viewCount_; ++i) widths_[i] = widthOf(view(i).element);
}

Loop LoopNest::along(int axis) const {
  if (axis < 0) return {};
  Loop loop = {result_.shape[axis]};
  for (size_t i = 0; i < viewCount_; ++i)
    loop.strides[i] = axis < view(i).rank ? view(i).strides[axis] : 0;
  return loop;
}

void LoopNest::push(const Loop& loop) {
  if (loop.extent == 1) return;
  const int64_t outer = continuesInnermost(loop) ? pop().extent : 1;
  loops_[depth_] = {outer * loop.extent, loop.strides};
  ++depth_;
}

// Whether each step of the innermost loop is a whole trip of `loop`, in every view.
bool LoopNest::continuesInnermost(const Loop& loop) const {
  if (depth_ == 0) return false;
  for (size_t i = 0; i < viewCount_; ++i) {
    if (loops_[depth_ - 1].strides[i] != loop.strides[i] * loop.extent) return false;
  }
  return true;
}

void LoopNest::pushAxes(int first, int last) {
  for (int axis = first; axis < last; ++axis) push(along(axis));
}

Loop LoopNest::pop() {
  if (depth_ == 0) return {};
  --depth_;
  return loops_[depth_];
}

Loop LoopNest::popContiguousIn(size_t view) {
  for (size_t i = depth_; i-- > 0;) {
    if (loops_[i].strides[view] != 1) continue;
    std::rotate(loops_.begin() + i, loops_.begin() + i + 1, loops_.begin() + depth_);
    break;
  }
  return pop();
}

int64_t LoopNest::size() const {
  int64_t count = 1;
  for (size_t i = 0; i < depth_; ++i) count *= loops_[i].extent;
  return count;
}

void LoopNest::locate(int64_t index, const Loop& rows, const Loop& columns, Planes& planes) const {
  for (size_t i = 0; i < viewCount_; ++i)
    planes[i] = {view(i).data, rows.strides[i], columns.strides[i]};
  for (size_t level = depth_; level-- > 0 && index > 0;) {
    const Loop& loop = loops_[level];
    // The outermost loop takes what is left, without a division.
    const int64_t position = level == 0 ? index : index % loop.extent;
    index = level == 0 ? 0 : index / loop.extent;
    for (size_t i = 0; i < viewCount_; ++i)
      planes[i].data += position * loop.strides[i] * widths_[i];
  }
}

void LoopNest::shift(Planes& planes, int64_t row, int64_t column) const {
  for (size_t i = 0; i < viewCount_; ++i) planes[i] = offset(planes[i], widths_[i], row, column);
}

}  // namespace mir::cpu
