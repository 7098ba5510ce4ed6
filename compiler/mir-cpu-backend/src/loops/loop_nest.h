#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "loops/plane.h"
#include "mir/backend.h"

namespace mir::cpu {

/// A kernel's fixed operands, its formula's, and its result.
inline constexpr size_t kMaxViews = kMaxFormulaOperands + 6;

/// One loop, with its stride in each of the views that it walks.
struct Loop {
  int64_t extent = 1;
  std::array<int64_t, kMaxViews> strides = {};

  /// Whether it moves any of `count` views, from `first` on.
  bool movesAny(size_t first, size_t count) const {
    const auto some = std::span(strides).subspan(first, count);
    return std::any_of(some.begin(), some.end(), [](int64_t stride) { return stride != 0; });
  }
};

/// Loops over the axes that several views share, outermost first. Neighbours that one stride can
/// walk in every view are merged, and loops of extent 1 are dropped.
class LoopNest {
 public:
  /// The views are numbered in the order of `operands`, with `result` last. They must outlive it,
  /// and need their addresses only by the time of `locate`.
  LoopNest(std::span<const BoundView> operands, const BoundView& result);

  /// The loop over this axis, which a view that lacks it doesn't move along.
  Loop along(int axis) const;
  /// Adds a loop inside the others.
  void push(const Loop& loop);
  /// Adds the axes from `first` up to `last`.
  void pushAxes(int first, int last);
  /// The innermost loop, which has extent 1 if there is none.
  Loop innermost() const { return depth_ > 0 ? loops_[depth_ - 1] : Loop(); }
  Loop pop();
  /// Removes the innermost loop along which `view` is contiguous, or else the innermost.
  Loop popContiguousIn(size_t view);

  int64_t size() const;
  /// Where each view is at iteration `index` of the remaining loops, as a plane of these two.
  using Planes = std::array<Plane, kMaxViews>;
  void locate(int64_t index, const Loop& rows, const Loop& columns, Planes& planes) const;
  /// Moves every view's plane on to this row and column.
  void shift(Planes& planes, int64_t row, int64_t column) const;

  /// Covers `count` iterations from `first` on with stretches of the innermost loop, and calls
  /// `visit(done, length, each view's offset in elements, that loop)` for each.
  void forEachStretch(int64_t first, int64_t count, const auto& visit) const {
    std::array<int64_t, kMaxViews> offsets = {};
    if (depth_ == 0) return visit(0, count, offsets, Loop());
    std::array<int64_t, kMaxRank> index = {};
    const auto move = [&](size_t level, int64_t steps) {
      index[level] += steps;
      for (size_t i = 0; i < viewCount_; ++i) offsets[i] += steps * loops_[level].strides[i];
    };
    for (size_t level = depth_; level-- > 0 && first > 0; first /= loops_[level].extent)
      move(level, first % loops_[level].extent);
    const size_t last = depth_ - 1;
    for (int64_t done = 0; done < count;) {
      const int64_t length = std::min(count - done, loops_[last].extent - index[last]);
      visit(done, length, offsets, loops_[last]);
      done += length;
      if (index[last] > 0) move(last, -index[last]);
      for (size_t level = last; level-- > 0;) {
        const bool wraps = index[level] + 1 == loops_[level].extent;
        move(level, wraps ? -index[level] : 1);
        if (!wraps) break;
      }
    }
  }

 private:
  bool continuesInnermost(const Loop& loop) const;
  const BoundView& view(size_t index) const {
    return index + 1 < viewCount_ ? operands_[index] : result_;
  }

  std::span<const BoundView> operands_;
  const BoundView& result_;
  size_t viewCount_;
  std::array<int64_t, kMaxViews> widths_;
  size_t depth_ = 0;
  std::array<Loop, kMaxRank> loops_;
};

}  // namespace mir::cpu
