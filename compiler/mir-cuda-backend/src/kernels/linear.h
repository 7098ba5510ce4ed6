#pragma once

#include <deque>

#include "kernels/elementwise.h"
#include "kernels/matmul.h"

namespace mir::cuda {

/// A product and its epilogue. cuBLASLt takes as much of that as it can, and one pass does the
/// rest.
class LinearPass {
 public:
  LinearPass(ElementType a, ElementType b, const Formula& epilogue, size_t extras);

  /// The product's result is what the epilogue writes.
  void enqueue(Queue queue, const Product& product, std::span<const BoundView> extras) const;

 private:
  /// One way to share the epilogue.
  struct Split {
    Split(std::array<int, 2> addends, const Formula& rest, ElementType raw, size_t extras)
        : addends(addends), rest(rest, raw, extras) {}

    std::array<int, 2> addends;  ///< The epilogue's operands that cuBLASLt adds; 0 is none.
    ElementwisePass rest;
  };

  const Split& enqueueProduct(const Queue& queue, const Product& product,
                              std::span<const BoundView> extras) const;

  ElementType raw_;
  Matmul matmul_;
  std::deque<Split> splits_;  // From the one that leaves cuBLASLt nothing.
};

}  // namespace mir::cuda
