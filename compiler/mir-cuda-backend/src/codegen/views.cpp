#include "codegen/views.h"

#include <algorithm>
#include <bit>

namespace mir::cuda {

Views::Views(std::initializer_list<BoundView> first, std::span<const BoundView> rest) {
  for (const BoundView& view : first) add(view);
  for (const BoundView& view : rest) add(view);
}

void Views::simplify(int axes) {
  const BoundView& lead = items_[0];
  const auto drop = [&](int axis) {
    for (BoundView& view : *this) view = withoutAxes(view, axis, 1);
    --axes;
  };
  for (int axis = axes - 1; axis >= 0; --axis) {
    if (lead.shape[axis] == 1) drop(axis);
  }
  // An insertion sort is stable and needs no memory. A broadcast axis goes outermost.
  const auto key = [&](int axis) {
    return lead.strides[axis] == 0 ? INT64_MAX : std::abs(lead.strides[axis]);
  };
  for (int next = 1; next < axes; ++next) {
    for (int axis = next; axis > 0 && key(axis - 1) < key(axis); --axis) {
      for (BoundView& view : *this) view = withAxesSwapped(view, axis - 1, axis);
    }
  }
  for (int axis = axes - 1; axis > 0; --axis) {
    const int64_t inner = lead.shape[axis];
    const auto merges = [&](const BoundView& view) {
      return view.strides[axis - 1] == view.strides[axis] * inner;
    };
    if (!std::all_of(begin(), end(), merges)) continue;
    for (BoundView& view : *this) view.shape[axis] *= view.shape[axis - 1];
    drop(axis - 1);
  }
}

BoundView withAxis(BoundView view, int axis, int64_t extent, int64_t stride) {
  for (int i = view.rank; i > axis; --i) {
    view.shape.at(i) = view.shape[i - 1];
    view.strides[i] = view.strides[i - 1];
  }
  view.shape.at(axis) = extent;
  view.strides[axis] = stride;
  ++view.rank;
  return view;
}

BoundView withoutAxes(BoundView view, int first, int count) {
  view.rank -= count;
  for (int i = first; i < view.rank; ++i) {
    view.shape[i] = view.shape[i + count];
    view.strides[i] = view.strides[i + count];
  }
  return view;
}

BoundView withAxesSwapped(BoundView view, int first, int second) {
  std::swap(view.shape[first], view.shape[second]);
  std::swap(view.strides[first], view.strides[second]);
  return view;
}

BoundView withAxisLast(BoundView view, int axis) {
  for (auto* list : {&view.shape, &view.strides})
    std::rotate(list->begin() + axis, list->begin() + axis + 1, list->begin() + view.rank);
  return view;
}

BoundView withAxisSplit(BoundView view, int axis, int64_t outer) {
  view.shape[axis] /= outer;
  return withAxis(view, axis, outer, view.shape[axis] * view.strides[axis]);
}

std::optional<BoundView> flattenedFrom(BoundView view, int first) {
  int64_t extent = 1;
  int64_t stride = 1;
  for (int axis = view.rank - 1; axis >= first; --axis) {
    if (view.shape[axis] == 1) continue;
    if (extent == 1) stride = view.strides[axis];
    if (view.strides[axis] != stride * extent) return std::nullopt;
    extent *= view.shape[axis];
  }
  view.rank = first;
  return withAxis(view, first, extent, stride);
}

BoundView sliced(BoundView view, int axis, int64_t start, int64_t extent) {
  view.data += start * byteStrideOf(view, axis);
  view.shape[axis] = std::min(extent, view.shape[axis] - start);
  return view;
}

BoundView denseLike(BoundView view, ElementType element, int64_t rowMultiple) {
  view = zeroStridedLike(view, element, nullptr);
  int64_t stride = 1;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    view.strides[axis] = stride;
    stride *= view.shape[axis];
    if (axis == view.rank - 1) stride = roundUp(stride, rowMultiple);
  }
  return view;
}

BoundView channelsLastLike(const BoundView& view, ElementType element) {
  const BoundView dense = denseLike(withAxisLast(view, 1), element);
  return withAxis(withoutAxes(dense, view.rank - 1, 1), 1, view.shape[1], /*stride=*/1);
}

bool haveSameLayout(const BoundView& a, const BoundView& b) {
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

bool hasAlignedRows(const BoundView& view) {
  auto bits = std::bit_cast<int64_t>(view.data);
  for (int axis = 0; axis + 1 < view.rank; ++axis) {
    if (view.shape[axis] > 1) bits |= byteStrideOf(view, axis);
  }
  return strideOf(view, -1) == 1 && bits % kVectorBytes == 0;
}

BoundView zeroStridedLike(BoundView view, ElementType element, std::byte* data) {
  return {.data = data, .element = element, .rank = view.rank, .shape = view.shape};
}

}  // namespace mir::cuda
