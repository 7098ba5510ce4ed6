#include "codegen/arguments.h"

#include <algorithm>

namespace mir::cuda {

static_assert(kMaxRank == 12, "device/layout.cuh has a copy");
static_assert(Views::kMost <= 32, "Variant has a bit for each");

// Granlund and Montgomery's division by a multiplication, for dividends below 2^31.
void Arguments::addDivisor(int64_t value) {
  const auto divisor = static_cast<uint64_t>(std::max<int64_t>(value, 1));
  const uint64_t shift = std::min<uint64_t>(std::bit_width(divisor - 1), 31);
  const uint64_t power = uint64_t{1} << shift;
  const uint64_t multiplier = divisor > power ? 0 : ((power - divisor) << 32) / divisor + 1;
  add(divisor, (shift << 32) | multiplier);
}

void Arguments::reach(const BoundView& view) {
  if (view.size() == 0) return;
  int64_t bytes = 0;
  for (int axis = 0; axis < view.rank; ++axis)
    bytes += (view.shape[axis] - 1) * std::abs(byteStrideOf(view, axis));
  if (bytes > INT32_MAX) isWide_ = true;
  reach(view.size());
}

// Half the range is left for the threads that lie past the end.
void Arguments::reach(int64_t index) {
  if (std::abs(index) > INT32_MAX / 2) isWide_ = true;
}

bool Arguments::isPackAligned(const BoundView& view, int64_t bytes) const {
  return bytes % std::min<int64_t>(width_ * bytesOf(view.element), kVectorBytes) == 0;
}

void Arguments::movePacksAlong(const BoundView& view, int axis) {
  if (extentOf(view, axis) > 1 && !isPackAligned(view, byteStrideOf(view, axis)))
    hasWholePacks_ = false;
}

void Arguments::checkPacks(const BoundView& view) {
  if (extentOf(view, -1) % width_ != 0) hasWholePacks_ = false;
  if (strideOf(view, -1) == 0) return;
  if (strideOf(view, -1) != 1 || !isPackAligned(view, std::bit_cast<int64_t>(view.data)))
    hasWholePacks_ = false;
  for (int axis = 0; axis + 1 < view.rank; ++axis) movePacksAlong(view, axis);
}

Variant Arguments::variant(Addressing fastest) const {
  if (isWide_ || fastest == Addressing::Wide) return {Addressing::Wide};
  // A kernel whose packs have one element gains nothing from their being whole.
  if (!hasWholePacks_ || width_ == 1 || fastest == Addressing::Narrow) return {Addressing::Narrow};
  return {Addressing::WholePacks, repeatedViews_};
}

Rows Arguments::addLayoutAlong(Views views, int axis, int width) {
  for (BoundView& view : views) {
    view = withAxisLast(view, axis);
  }
  views.simplify(views[0].rank - 1);
  const BoundView& lead = views[0];
  const int outerAxes = lead.rank - 1;
  const int64_t length = extentOf(lead, -1);
  const int64_t count = withoutAxes(lead, outerAxes, 1).size();
  const bool isContiguous = outerAxes == 0 || strideOf(lead, -2) == 0 ||
                            std::abs(strideOf(lead, -1)) <= std::abs(strideOf(lead, -2));
  const Rows rows = {.count = count,
                     .length = length,
                     .packs = ceilDivide(length, width),
                     .isContiguous = isContiguous};

  for (const BoundView& view : views) reach(view);
  if (width > 1) {
    width_ = width;
    for (size_t i = 0; i < views.size(); ++i) {
      checkPacks(views[i]);
      if (strideOf(views[i], -1) == 0) repeatedViews_ |= uint32_t{1} << i;
    }
  }

  for (const BoundView& view : views) add(view.data);
  for (const BoundView& view : views) add(byteStrideOf(view, -1));
  add(length, length == 0 ? 0 : count);
  addDivisor(rows.packs);
  add(int64_t{outerAxes});
  for (int outer = outerAxes - 1; outer >= 0; --outer) {
    addDivisor(lead.shape[outer]);
    for (const BoundView& view : views) add(byteStrideOf(view, outer));
  }
  // A Layout has room for kMaxRank axes.
  for (size_t unused = outerAxes; unused < kMaxRank; ++unused) {
    addDivisor(1);
    for (size_t i = 0; i < views.size(); ++i) add(int64_t{0});
  }
  return rows;
}

Rows Arguments::addLayout(Views views, int width) {
  views.simplify(views[0].rank);
  for (BoundView& view : views) {
    if (view.rank == 0) view = withAxis(view, 0, /*extent=*/1, /*stride=*/0);
  }
  return addLayoutAlong(views, views[0].rank - 1, width);
}

}  // namespace mir::cuda
