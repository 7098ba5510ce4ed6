#pragma once

#include "kernels/queue.h"

namespace mir::cuda {

/// One pass of a formula over views of one shape. An empty formula copies.
class ElementwisePass {
 public:
  ElementwisePass(const Formula& formula, ElementType raw, size_t extras);

  /// `result` may be `raw` itself, in which case an empty formula launches nothing.
  void enqueue(const Queue& queue, const BoundView& result, const BoundView& raw,
               std::span<const BoundView> extras) const;

 private:
  bool tryEnqueueTransposing(const Queue& queue, Views views) const;

  bool isEmpty_;
  GeneratedKernel direct_;
  GeneratedKernel transposing_;
};

}  // namespace mir::cuda
