#pragma once

#include "kernels/queue.h"

namespace mir::cuda {

/// The positions of the best elements along the last axis, as TopK defines them.
class SortPass {
 public:
  SortPass(ElementType element, bool largestFirst);

  /// As many as the result's last axis holds, which is at least one.
  void enqueue(Queue queue, const BoundView& positions, const BoundView& elements) const;

 private:
  GeneratedKernel merge_;
};

}  // namespace mir::cuda
