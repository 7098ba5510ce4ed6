#pragma once

#include <cstdint>

#include "instruction_sets/microkernel.h"

/// The inner loops of float32 convolutions that read their windows where they lie. Each stores its
/// sums as the c of a block, whose rows are positions. Offsets count elements.
namespace mir::cpu {

/// Each window is a few contiguous segments, which together are the depth of a product.
struct Windows {
  const float* x;
  const int64_t* rowStarts;
  const int64_t* segmentStarts;
  int64_t segments;
  int64_t segmentLength;
};

/// Where one tap's channels start, in the first window and in the weights. Those are [vectors of
/// channels, depth, lanes].
struct DepthwiseTap {
  int64_t input;
  int64_t weights;
};

/// Neighbouring windows that have the same taps.
struct DepthwiseRun {
  const float* x;
  int64_t positionStride;
  const float* weights;
  int64_t depth;
  const DepthwiseTap* taps;
  int64_t tapCount;
  int64_t groupSize;  ///< 1, 2 or 4 channels go in and come out together.
};

/// The windows along one line of the result. Its pixels count from the first window's first.
struct SlidingLines {
  const float* x;
  int64_t start;  ///< Of that pixel, within a line.
  int64_t pixelStride;
  int64_t firstInside;  ///< The others are padding.
  int64_t endInside;
  const float* weights;
  int64_t depth;
  /// The start of each line that lies in the input, and of its first tap's weights.
  const DepthwiseTap* lines;
  int64_t lineCount;
  int64_t aheadBytes;  ///< How far along a line to prefetch.
};
using SlideFunction = void (*)(const Block& block, const SlidingLines& lines);

/// With tiles of 4, Winograd's points are 0, plus and minus each of these, and infinity. They lose
/// far less than the usual 1 and 2, and their powers are exact in float32.
inline constexpr float kWinogradNear = 0.625F;
inline constexpr float kWinogradFar = 1.5F;

/// For one tile. The points' rows of channels lie `pitch` apart.
struct WinogradTransforms {
  /// `pixels` is the tile's input, row by row.
  void (*input)(float* to, int64_t pitch, const float* const* pixels, int64_t channels);
  /// Stores each line of the tile as the c of a block. Returns whether all the sums are finite.
  bool (*output)(const Block* lines, int64_t lineCount, const float* from, int64_t pitch);
};

struct WindowLoops {
  /// The block's b is packed for the plain microkernel.
  void (*multiply)(const Block& block, const Windows& windows);
  /// For a few filters, which are the rows of the block's b. Vectors run along the depth.
  void (*multiplyByDots)(const Block& block, const Windows& windows);
  void (*convolveDepthwise)(const Block& block, const DepthwiseRun& run);
  /// A faster way for lines of so many taps, at this stride. Null if there is none.
  SlideFunction (*slideFunction)(int64_t taps, int64_t stride);
  /// For tiles of 2 and of 4.
  WinogradTransforms winograd[2];
};

}  // namespace mir::cpu
