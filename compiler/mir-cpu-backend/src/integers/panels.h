#pragma once

#include <span>
#include <string>

#include "machine.h"

namespace mir::cpu {

/// The weights of an integer layer where they lie. Each column has some channels for each tap.
struct ByteWeights {
  const uint8_t* data;
  bool isSigned;
  int64_t columnStride;
  int64_t channelStride;
  std::span<const int64_t> kernel = {};  ///< The extents of the taps, and their strides.
  std::span<const int64_t> kernelStrides = {};

  int64_t offsetOfTap(int64_t tap) const;
};

/// A weight that was taken out of its panel, and is multiplied alone.
struct Outlier {
  int32_t segment;
  int32_t k;       ///< Within the segment.
  int16_t column;  ///< Within the panel.
  int16_t weight;
};

/// What keeps the 16-bit sums of Packing::ByteRuns from overflowing. See byte_runs.h.
struct Runs {
  int32_t steps;
  int32_t needsWindow;
};

/// How one matrix of 8-bit weights is packed, as signed numbers, for an integer microkernel.
///
/// Its depth is cut into segments, each of which meets one stretch of the input, such as a line of
/// a convolution's window. A panel has the steps of all its segments in turn. After the panels come
/// the sums of the columns, and what Packing::ByteRuns needs.
class PanelLayout {
 public:
  struct Sizes {
    int64_t columns;
    int64_t channels;
    int64_t taps;
    int64_t tapsPerSegment;
  };

  PanelLayout(const Microkernel& microkernel, const Sizes& sizes);

  const Microkernel& microkernel() const { return *microkernel_; }
  bool hasRuns() const { return microkernel_->packing == Packing::ByteRuns; }

  int64_t columns() const { return sizes_.columns; }
  int64_t panels() const { return panels_; }
  int64_t depth() const { return sizes_.channels * sizes_.taps; }
  int64_t segments() const { return segments_; }
  int64_t segmentDepth() const { return sizes_.channels * sizes_.tapsPerSegment; }
  int64_t segmentSteps() const { return segmentSteps_; }

  int64_t lineBytes() const { return microkernel_->panelWidth * kSumBytes; }
  int64_t segmentBytes() const { return segmentSteps_ * lineBytes(); }
  int64_t panelBytes() const { return segments_ * segmentBytes(); }
  int64_t bytes() const;
  /// Tells the results of `pack` apart.
  std::string name() const;

  /// The parts of a packed matrix.
  struct Parts {
    std::byte* panels;
    int32_t* columnSums;
    Runs* runs;
    int32_t* firstOutlierOfPanel;  ///< With one more for the end.
    std::span<Outlier> outliers;   ///< All the room for them.
  };
  Parts partsOf(const std::byte* packed) const;

  size_t packingScratchBytes() const;
  void pack(const InstructionSet& isa, std::byte* to, const ByteWeights& weights,
            Scratch scratch) const;

 private:
  int64_t roomForOutliers() const;
  int64_t stagedPitch() const;
  void stage(uint8_t* to, const ByteWeights& weights, int64_t columns) const;

  const Microkernel* microkernel_;
  Sizes sizes_;
  int64_t panels_;
  int64_t segments_;
  int64_t segmentSteps_;
};

}  // namespace mir::cpu
