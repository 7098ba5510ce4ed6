#pragma once

#include <span>

#include "loops/loop_nest.h"

namespace mir::cpu {

/// The elements that indices pick, as in data[:, ..., index0, index1, ...]. Their axes are of two
/// kinds. Along those of the indices lie *positions*, each of which has to be looked up. Along the
/// others, the *rest*, both the data and what is picked have plain strides. So a block of positions
/// is looked up once, and serves all the rest.
class Picks {
 public:
  /// The views of the loops, after which come those given as `others`.
  enum ViewNumber : uint8_t { kPicked, kData, kFirstOther };
  static constexpr int64_t kMostInBlock = 1024;

  /// The positions run in row-major order, but with these axes first or last.
  struct AxesApart {
    std::span<const int64_t> axes;
    bool areOutermost;
  };

  /// `picked` has the whole shape, to which `others` broadcast.
  Picks(const BoundView& data, std::span<const BoundView> indices, const BoundView& picked,
        int axis, std::span<const BoundView> others = {}, AxesApart apart = {});
  Picks(const Picks&) = delete;
  Picks& operator=(const Picks&) = delete;

  int64_t positions() const { return positions_.size(); }
  /// Writes the offset of each of `count` positions, for each view up to the indices. Throws if an
  /// index is out of range.
  void lookUp(int64_t first, int64_t count, std::span<int64_t* const> offsets) const;

  /// Whether `forEachElement` applies: there is no rest, and one index at most moves innermost.
  bool arePlainElements() const;
  /// Calls `visit(offset in what is picked, offset in the data)` for each of `count` positions.
  void forEachElement(int64_t first, int64_t count, auto visit) const {
    const auto visitStretch = [&](int64_t /*done*/, int64_t length, const Offsets& start,
                                  const Loop& loop) {
      const size_t moving = movingIndex(loop);
      int64_t origin = 0;
      for (size_t view = firstIndex_; view < viewCount_; ++view) {
        if (view != moving) addIndices(view, start, loop, 1, &origin);
      }
      prefetchNextLine(moving, origin, length);
      withIndices(moving, start, loop, [&](auto offsetAt) {
        const int64_t picked = start[kPicked];
        const int64_t step = loop.strides[kPicked];
        // Copies, which the stores can't be thought to change.
        const auto visitOne = visit;
        const int64_t base = origin;
#pragma GCC unroll 4
        for (int64_t i = 0, end = length; i < end; ++i)
          visitOne(picked + i * step, base + offsetAt(i));
      });
    };
    positions_.forEachStretch(first, count, visitStretch);
  }

  /// The loop of the rest that is densest in the data, and the number of trips of the others.
  const Loop& run() const { return run_; }
  int64_t runs() const { return rest_.size(); }
  struct RunStart {
    int64_t picked;
    int64_t data;
  };
  RunStart startOf(int64_t run) const;

 private:
  using Offsets = std::array<int64_t, kMaxViews>;

  BoundView aligned(const BoundView& view, int end) const;
  size_t movingIndex(const Loop& loop) const;
  void addIndices(size_t view, const Offsets& start, const Loop& loop, int64_t count,
                  int64_t* offsets) const;
  void prefetchNextLine(size_t view, int64_t origin, int64_t picks) const;
  [[gnu::cold]] static int64_t fromTheEnd(int64_t index, int64_t extent);

  /// Calls `use` with a function from a step of the loop to what this index adds to an offset.
  void withIndices(size_t view, const Offsets& start, const Loop& loop, auto use) const {
    const int64_t step = loop.strides[view];
    const int64_t extent = data_.shape[axis_ + view - firstIndex_];
    const int64_t stride = data_.strides[axis_ + view - firstIndex_];
    const auto useIndices = [&](const auto* indices) {
      use([=](int64_t i) {
        const int64_t index = indices[i * step];
        const bool isPlain = static_cast<uint64_t>(index) < static_cast<uint64_t>(extent);
        return (isPlain ? index : fromTheEnd(index, extent)) * stride;
      });
    };
    if (views_[view].element == ElementType::I64)
      return useIndices(reinterpret_cast<const int64_t*>(views_[view].data) + start[view]);
    useIndices(reinterpret_cast<const int32_t*>(views_[view].data) + start[view]);
  }

  const BoundView& data_;
  int axis_;
  size_t firstIndex_;
  size_t viewCount_;
  std::array<BoundView, kMaxViews> views_;
  LoopNest positions_;
  LoopNest rest_;
  Loop run_;
};

/// How threads share the picks: by blocks of positions, and by pieces of the rest.
class PickTasks {
 public:
  /// A block is a multiple of `unit` positions.
  PickTasks(const Picks& picks, int64_t tasks, int64_t unit = 1);

  int64_t count() const { return blocks_ * runs_ * piecesPerRun_; }
  int64_t blockSize() const { return blockSize_; }
  /// The elements that each one picks.
  double size() const { return static_cast<double>(blockSize_ * pieceSize_); }

  struct Task {
    int64_t firstPosition;
    int64_t positions;
    Picks::RunStart start;
    int64_t length;  ///< Along the run.
  };
  /// Neighbours mostly have the same positions.
  Task operator[](int64_t index) const;

 private:
  const Picks& picks_;
  int64_t runs_;
  int64_t blockSize_;
  int64_t blocks_;
  int64_t pieceSize_;
  int64_t piecesPerRun_;
};

}  // namespace mir::cpu
