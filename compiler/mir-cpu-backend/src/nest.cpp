#include "nest.h"

#include <algorithm>

namespace mir::cpu {

Nest::Nest(std::span<const BoundView> operands, const BoundView& result)
    : operands_(operands), result_(result), viewCount_(operands.size() + 1) {
  for (size_t i = 0; i < viewCount_; ++i)
    widths_[i] = static_cast<int64_t>(bytesOf(view(i).element));
}

Loop Nest::along(int axis) const {
  if (axis < 0) return {};
  Loop loop = {result_.shape[axis]};
  for (size_t i = 0; i < viewCount_; ++i)
    loop.strides[i] = axis < view(i).rank ? view(i).strides[axis] : 0;
  return loop;
}

void Nest::push(const Loop& loop) {
  if (loop.extent == 1) return;
  bool merges = depth_ > 0;
  for (size_t i = 0; merges && i < viewCount_; ++i)
    merges = loops_[depth_ - 1].strides[i] == loop.strides[i] * loop.extent;
  const int64_t outer = merges ? pop().extent : 1;
  loops_[depth_++] = {outer * loop.extent, loop.strides};
}

void Nest::pushAxes(int first, int last) {
  for (int axis = first; axis < last; ++axis) push(along(axis));
}

Loop Nest::pop() { return depth_ > 0 ? loops_[--depth_] : Loop(); }

Loop Nest::popContiguousIn(size_t view) {
  for (size_t i = depth_; i-- > 0;) {
    if (loops_[i].strides[view] != 1) continue;
    std::rotate(loops_.begin() + i, loops_.begin() + i + 1, loops_.begin() + depth_);
    break;
  }
  return pop();
}

int64_t Nest::size() const {
  int64_t count = 1;
  for (size_t i = 0; i < depth_; ++i) count *= loops_[i].extent;
  return count;
}

void Nest::locate(int64_t index, const Loop& rows, const Loop& columns, Planes& planes) const {
  for (size_t i = 0; i < viewCount_; ++i)
    planes[i] = {view(i).data, rows.strides[i], columns.strides[i]};
  for (size_t level = depth_; level-- > 0 && index > 0;) {
    const Loop& loop = loops_[level];
    const int64_t position = level == 0 ? index : index % loop.extent;
    index = level == 0 ? 0 : index / loop.extent;
    for (size_t i = 0; i < viewCount_; ++i)
      planes[i].data += position * loop.strides[i] * widths_[i];
  }
}

void Nest::shift(Planes& planes, int64_t row, int64_t column) const {
  for (size_t i = 0; i < viewCount_; ++i) planes[i] = offset(planes[i], widths_[i], row, column);
}

}  // namespace mir::cpu
