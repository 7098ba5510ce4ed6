#pragma once

#include "kernels/queue.h"

namespace mir::cuda {

/// The softmax of a formula's results.
class SoftmaxPass {
 public:
  struct Options {
    bool log = false;
    bool zeroNaN = false;
  };

  SoftmaxPass(ElementType element, Options options, const Formula& before = {}, size_t extras = 0);

  /// The views are the result, the operand, which may be the same, and the formula's extras.
  void enqueue(const Queue& queue, const Views& views, int axis) const;

 private:
  GeneratedKernel kernel_;
};

}  // namespace mir::cuda
