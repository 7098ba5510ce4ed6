#pragma once

#include <initializer_list>

#include "mir/backend.h"
#include "mir/support/arithmetic.h"

/// Arithmetic on bound views. None of it allocates.
namespace mir::cuda {

/// The widest access of a thread, and the alignment that it and tensor cores need.
inline constexpr int64_t kVectorBytes = 16;

/// Views of one shape, which a kernel walks together.
class Views {
 public:
  static constexpr size_t kMost = kMaxFormulaOperands + 8;

  Views(std::initializer_list<BoundView> first, std::span<const BoundView> rest = {});

  void add(const BoundView& view) {
    items_.at(size_) = view;
    ++size_;
  }
  size_t size() const { return size_; }
  BoundView& operator[](size_t index) { return items_[index]; }
  const BoundView& operator[](size_t index) const { return items_[index]; }
  BoundView* begin() { return items_.data(); }
  BoundView* end() { return items_.data() + size_; }
  const BoundView* begin() const { return items_.data(); }
  const BoundView* end() const { return items_.data() + size_; }

  /// Orders the first `axes` axes as they lie in the first view's memory, drops those of extent 1,
  /// and merges neighbours that every view walks with one stride.
  void simplify(int axes);

 private:
  std::array<BoundView, kMost> items_;
  size_t size_ = 0;
};

/// An axis may be negative, to count from the end.
inline int64_t extentOf(const BoundView& view, int axis) {
  return view.shape[axis < 0 ? axis + view.rank : axis];
}
inline int64_t strideOf(const BoundView& view, int axis) {
  return view.strides[axis < 0 ? axis + view.rank : axis];
}
inline int64_t byteStrideOf(const BoundView& view, int axis) {
  return strideOf(view, axis) * static_cast<int64_t>(bytesOf(view.element));
}

BoundView withAxis(BoundView view, int axis, int64_t extent, int64_t stride);
BoundView withoutAxes(BoundView view, int first, int count);
BoundView withAxesSwapped(BoundView view, int first, int second);
inline BoundView transposed(const BoundView& view) {
  return withAxesSwapped(view, view.rank - 2, view.rank - 1);
}
BoundView withAxisLast(BoundView view, int axis);
/// `axis` becomes [outer, extent / outer].
BoundView withAxisSplit(BoundView view, int axis, int64_t outer);
/// The axes from `first` on become one, if one stride walks them.
std::optional<BoundView> flattenedFrom(BoundView view, int first);
/// At most `extent` positions of `axis`, from `start` on.
BoundView sliced(BoundView view, int axis, int64_t start, int64_t extent);
/// Row-major, with no data. Rows are padded to a multiple of `rowMultiple` elements.
BoundView denseLike(BoundView view, ElementType element, int64_t rowMultiple = 1);
/// Likewise, but with axis 1 innermost.
BoundView channelsLastLike(const BoundView& view, ElementType element);
/// Of views of one shape: whether they differ in no stride that matters.
bool haveSameLayout(const BoundView& a, const BoundView& b);
/// Whether its last axis is contiguous, and each row starts at a multiple of kVectorBytes.
bool hasAlignedRows(const BoundView& view);
/// The same shape with every stride 0.
BoundView zeroStridedLike(BoundView view, ElementType element, std::byte* data);

}  // namespace mir::cuda
