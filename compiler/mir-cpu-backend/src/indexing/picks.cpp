#include "indexing/picks.h"

#include <numeric>

#include "machine.h"
#include "mir/support/format.h"

namespace mir::cpu {

Picks::Picks(const BoundView& data, std::span<const BoundView> indices, const BoundView& picked,
             int axis, std::span<const BoundView> others, AxesApart apart)
    : data_(data),
      axis_(axis),
      firstIndex_(kFirstOther + others.size()),
      viewCount_(firstIndex_ + indices.size()),
      views_{picked},
      positions_({views_.data(), viewCount_}, picked),
      rest_({views_.data(), kFirstOther}, picked) {
  const int trailing = data.rank - axis - static_cast<int>(indices.size());
  const int end = picked.rank - trailing;
  BoundView& plain = views_[kData];
  plain.rank = picked.rank;
  std::copy_n(data.strides.begin(), axis, plain.strides.begin());
  std::copy_n(data.strides.begin() + data.rank - trailing, trailing, plain.strides.begin() + end);
  for (size_t i = 0; i < others.size(); ++i)
    views_[kFirstOther + i] = aligned(others[i], picked.rank);
  for (size_t i = 0; i < indices.size(); ++i) views_[firstIndex_ + i] = aligned(indices[i], end);

  for (const bool takesApart : {apart.areOutermost, !apart.areOutermost}) {
    for (int i = axis; i < end; ++i) {
      const bool isApart = std::count(apart.axes.begin(), apart.axes.end(), i) > 0;
      if (isApart == takesApart) positions_.push(positions_.along(i));
    }
  }

  std::array<int, kMaxRank> storage = {};
  const std::span<int> restAxes = std::span(storage).first(axis + trailing);
  std::iota(restAxes.begin(), restAxes.begin() + axis, 0);
  std::iota(restAxes.begin() + axis, restAxes.end(), end);
  const auto sparseness = [&](int i) {
    return std::pair(plain.strides[i] == 0 ? INT64_MAX : std::abs(plain.strides[i]), -i);
  };
  std::sort(restAxes.begin(), restAxes.end(),
            [&](int a, int b) { return sparseness(a) > sparseness(b); });
  for (const int i : restAxes) rest_.push(rest_.along(i));
  run_ = rest_.pop();
}

// With its last axis just before `end`, and no stride where it broadcasts.
BoundView Picks::aligned(const BoundView& view, int end) const {
  BoundView result = {view.data, view.element, views_[kPicked].rank};
  for (int i = 0; i < view.rank; ++i) {
    if (view.shape[i] != 1) result.strides[end - view.rank + i] = view.strides[i];
  }
  return result;
}

int64_t Picks::fromTheEnd(int64_t index, int64_t extent) {
  if (index < -extent || index >= extent)
    fail("index {} is out of range for an axis of size {}", index, extent);
  return index + extent;
}

size_t Picks::movingIndex(const Loop& loop) const {
  size_t view = firstIndex_;
  while (view + 1 < viewCount_ && loop.strides[view] == 0) ++view;
  return view;
}

bool Picks::arePlainElements() const {
  const Loop loop = positions_.innermost();
  const size_t next = movingIndex(loop) + 1;
  return run_.extent == 1 && !loop.movesAny(next, viewCount_ - next);
}

// The hardware finds no stream in lines whose elements are read in any order.
void Picks::prefetchNextLine(size_t view, int64_t origin, int64_t picks) const {
  constexpr int64_t kCacheLine = 64;
  constexpr int64_t kMostBytes = 8192;
  const size_t axis = axis_ + view - firstIndex_;
  const int64_t width = widthOf(data_.element);
  const int64_t bytes = data_.shape[axis] * width;
  if (data_.strides[axis] != 1 || bytes > std::min(kMostBytes, picks * kCacheLine)) return;
  const std::byte* next = data_.data + origin * width + bytes;
  for (int64_t i = 0; i < bytes; i += kCacheLine) __builtin_prefetch(next + i);
}

void Picks::addIndices(size_t view, const Offsets& start, const Loop& loop, int64_t count,
                       int64_t* offsets) const {
  withIndices(view, start, loop, [&](auto offsetAt) {
    if (loop.strides[view] != 0) {
      for (int64_t i = 0; i < count; ++i) offsets[i] += offsetAt(i);
    } else if (const int64_t same = offsetAt(0); same != 0) {
      for (int64_t i = 0; i < count; ++i) offsets[i] += same;
    }
  });
}

void Picks::lookUp(int64_t first, int64_t count, std::span<int64_t* const> offsets) const {
  const auto lookUpStretch = [&](int64_t done, int64_t length, const Offsets& start,
                                 const Loop& loop) {
    for (size_t view = 0; view < offsets.size(); ++view) {
      const int64_t origin = start[view];
      const int64_t step = loop.strides[view];
      int64_t* to = offsets[view] + done;
      for (int64_t i = 0; i < length; ++i) to[i] = origin + i * step;
    }
    for (size_t view = firstIndex_; view < viewCount_; ++view)
      addIndices(view, start, loop, length, offsets[kData] + done);
  };
  positions_.forEachStretch(first, count, lookUpStretch);
}

Picks::RunStart Picks::startOf(int64_t run) const {
  RunStart found = {};
  rest_.forEachStretch(run, 1, [&](int64_t, int64_t, const Offsets& start, const Loop&) {
    found = {.picked = start[kPicked], .data = start[kData]};
  });
  return found;
}

PickTasks::PickTasks(const Picks& picks, int64_t tasks, int64_t unit)
    : picks_(picks), runs_(picks.runs()) {
  const int64_t units = picks.positions() / unit;
  const int64_t length = picks.run().extent;
  // Contiguous runs are left whole if there are enough positions to share.
  const bool splitsBlocks = picks.run().strides[Picks::kData] == 1 || length == 1;
  const int64_t wanted = splitsBlocks ? ceilDivide(units, ceilDivide(tasks, runs_)) : units;
  const int64_t most = std::max<int64_t>(Picks::kMostInBlock / unit, 1);
  blockSize_ = evenPart(units, std::min(wanted, most)) * unit;
  blocks_ = ceilDivide(picks.positions(), blockSize_);
  pieceSize_ = ceilDivide(length, ceilDivide(tasks, blocks_ * runs_));
  piecesPerRun_ = ceilDivide(length, pieceSize_);
}

PickTasks::Task PickTasks::operator[](int64_t index) const {
  const Loop& run = picks_.run();
  const int64_t done = index % piecesPerRun_ * pieceSize_;
  const int64_t first = index / piecesPerRun_ / runs_ * blockSize_;
  Picks::RunStart start = picks_.startOf(index / piecesPerRun_ % runs_);
  start.picked += done * run.strides[Picks::kPicked];
  start.data += done * run.strides[Picks::kData];
  return {.firstPosition = first,
          .positions = std::min(blockSize_, picks_.positions() - first),
          .start = start,
          .length = std::min(pieceSize_, run.extent - done)};
}

}  // namespace mir::cpu
