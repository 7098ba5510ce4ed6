#pragma once

#include "integers/panels.h"

/// Exact products of bytes in 16-bit sums, for an x86 without a dot product.
///
/// It multiplies bytes into 16-bit sums twice as fast as into 32-bit ones, but those overflow
/// unless both sides are small. Mostly they are: the extremes set a scale, and few values come near
/// them. So the microkernel gets only what is safe, and the rest is multiplied apart:
///
/// - The sums are widened after each run of a few steps. A weight that could overflow a run is an
///   Outlier.
/// - Unless the weights are small enough without it, activations are clamped to a window of 128
///   values around their zero point. What one has beyond that is an Excess.
namespace mir::cpu {

/// Chooses the length of run that suits these packed weights, and takes out their outliers.
void arrangeRuns(const InstructionSet& isa, const PanelLayout& layout,
                 const PanelLayout::Parts& parts);

/// The first value of the window of activations with this zero point.
inline int windowStartFor(int zeroPoint) {
  return std::clamp(zeroPoint - (kWindowWidth + 1) / 2, 0, UINT8_MAX - kWindowWidth);
}

/// One segment of one row, whose bytes have been through `clampToWindow`.
struct ClampedSegment {
  const uint8_t* given;
  const uint8_t* outside;  ///< The bits.
  int64_t first;           ///< In both.
  int64_t segment;
  int windowStart;
};

/// Writes its excesses, and returns their end.
Excess* listExcesses(Excess* to, const PanelLayout& layout, const ClampedSegment& row);

}  // namespace mir::cpu
