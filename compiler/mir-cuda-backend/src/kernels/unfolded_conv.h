#pragma once

#include "kernels/matmul.h"
#include "kernels/windows.h"

namespace mir::cuda {

/// A convolution as a product of its filters and a matrix with one row for each window (im2col).
class UnfoldedConv {
 public:
  /// That matrix has a batch, a group, a channel, and two axes for each of these.
  static constexpr size_t kMostSpatialAxes = (kMaxRank - 3) / 2;

  UnfoldedConv(const ops::Conv& op, ElementType element);

  /// The result and the filters must be dense and channels-last.
  void enqueue(const Queue& queue, const BoundView& result, const Sliding& sliding) const;

 private:
  std::byte* unfold(Queue& queue, const BoundView& part, const Sliding& sliding) const;
  void multiply(const Queue& queue, const BoundView& part, std::byte* windows,
                const BoundView& filters) const;

  int64_t groups_;
  WindowKernel unfold_;
  Matmul matmul_;
};

}  // namespace mir::cuda
