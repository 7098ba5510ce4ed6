#pragma once

#include <array>

#include "mir/backend.h"

namespace mir::cpu {

/// A window that slides over an input of [batch, channel, spatial...], for one binding. Positions
/// number the result's batch and spatial indices together, in row-major order, and taps the
/// kernel's.
class SlidingWindow {
 public:
  SlidingWindow(const ops::Window& window, std::span<const int64_t> kernel, const Launch& launch);

  int64_t positions() const { return positions_; }
  int64_t taps() const { return taps_; }
  /// If each position reads just its own pixel, and one stride walks them all: that stride.
  std::optional<int64_t> pointwisePitch(int64_t channels) const;

  /// A position, which can be advanced without dividing.
  struct Cursor {
    int64_t batch = 0;
    std::array<int64_t, kMaxRank> index = {};
  };
  Cursor cursorAt(int64_t position) const;
  /// `count` must not pass the end of the last axis.
  void advance(Cursor& cursor, int64_t count = 1) const;
  /// How many positions along the last axis, from this one on, have the same taps in the input.
  int64_t positionsAlike(const Cursor& cursor) const;
  /// The distance in elements between the taps of those.
  int64_t positionStride() const { return axes_[rank_ - 1].stride * axes_[rank_ - 1].inputStride; }

  /// A row of the kernel: its taps along the last axis. Those from `first` up to `last` are inside
  /// the input, and the first of them is at `offset` elements.
  struct Line {
    int64_t offset;
    int64_t first;
    int64_t last;
  };
  int64_t lineLength() const { return axes_[rank_ - 1].kernel; }
  /// The distance in elements between a line's taps.
  int64_t tapStride() const { return axes_[rank_ - 1].dilation * axes_[rank_ - 1].inputStride; }
  Line line(const Cursor& cursor, int64_t number) const;
  /// Where the input's line under it starts. Nothing if that is padding.
  std::optional<int64_t> startOfLine(const Cursor& cursor, int64_t number) const;

  struct Axis {
    int64_t input;
    int64_t inputStride;
    int64_t output;
    int64_t kernel;
    int64_t stride;
    int64_t dilation;
    int64_t padBefore;
    int64_t padAfter;

    /// Where the window at `index` starts in the input.
    int64_t startOf(int64_t index) const { return index * stride - padBefore; }
    /// How many of its taps lie below `limit`.
    int64_t tapsBelow(int64_t limit, int64_t index) const;
  };
  std::span<const Axis> axes() const { return std::span(axes_).first(rank_); }

 private:
  int rank_;
  std::array<Axis, kMaxRank> axes_;
  int64_t batchStride_;
  int64_t positions_;
  int64_t taps_ = 1;
};

/// [batch, spatial..., channel], the layout that convolutions read and write.
Axes channelsLast(int64_t rank);

/// For a Layout. The second also takes a slice, so long as its channels are contiguous.
std::optional<Axes> denseChannelsLast(const Operation& operation, const View& view);
std::optional<Axes> contiguousChannels(const Operation& operation, const View& view);

}  // namespace mir::cpu
