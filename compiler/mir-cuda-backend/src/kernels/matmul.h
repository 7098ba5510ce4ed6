#pragma once

#include "kernels/queue.h"

namespace mir::cuda {

/// result = scale * a @ b, for views with the same batch axes.
struct Product {
  BoundView result;
  BoundView a;
  BoundView b;
  double scale = 1;
};

/// What cuBLASLt may add to a product on its way out. Each is null, or of the result's shape.
using Addends = std::array<const BoundView*, 2>;

/// Multiplies matrices of any strides, by the first of these that can: cuBLASLt, plain cuBLAS,
/// and a tiled kernel of our own.
class Matmul {
 public:
  Matmul(ElementType a, ElementType b, ElementType result);

  void enqueue(const Queue& queue, const Product& product) const;
  /// Launches nothing, and returns false, unless cuBLASLt does it all in one call.
  static bool tryEnqueueFused(Queue queue, const Product& product, const Addends& addends);

 private:
  bool tryEnqueuePlain(Queue queue, const Product& product) const;
  void enqueueTiled(const Queue& queue, const Product& product) const;

  GeneratedKernel addresses_;
  GeneratedKernel tiled_;
};

}  // namespace mir::cuda
