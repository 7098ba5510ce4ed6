#pragma once

#include <optional>

#include "elementwise/conversion.h"
#include "machine.h"
#include "windows/sliding_window.h"

namespace mir::cpu {

inline bool isMean(ops::Pooling kind) {
  return kind == ops::Pooling::Mean || kind == ops::Pooling::PaddedMean;
}

/// What one axis contributes to the divisor of the mean at `index`.
int64_t tapsOfMean(ops::Pooling kind, const SlidingWindow::Axis& axis, int64_t index);

/// Pools float32 pictures whose lines are contiguous, a band of one channel's lines at a time. The
/// padded lines of a band lie end to end, so even short ones fill the vectors.
class BandPool {
 public:
  /// Nothing unless the launch is of that kind, and a band has room for several lines.
  static std::optional<BandPool> tryFor(const Machine& machine, ops::Pooling kind,
                                        const SlidingWindow& window, const Launch& launch);

  size_t workspaceBytes() const { return machine_->workspaceFor(bytesPerWorker()); }
  void run(const Launch& launch) const;

 private:
  using Axis = SlidingWindow::Axis;

  /// Some lines of the result.
  struct Band {
    int64_t first;
    int64_t lines;
  };

  BandPool(const Machine& machine, ops::Pooling kind, const SlidingWindow& window);

  size_t bytesPerWorker() const { return 3 * Scratch::bytesFor<float>(bandLines_ * span_); }
  void countTaps(float* counts, const Band& band) const;
  void poolDown(float* padded, const float* picture, const Band& band) const;
  void poolAcross(const Plane& result, float* padded, float* totals, const float* counts,
                  int64_t lines) const;

  const Machine* machine_;
  ops::Pooling kind_;
  Function function_;
  float identity_;
  Conversion copy_;
  Axis height_;
  Axis width_;
  int64_t span_;  // Of a padded line.
  int64_t bandLines_;
};

}  // namespace mir::cpu
