#pragma once

#include "mir/tensor.h"

namespace mir {

/// What lies behind a Tensor, for the files that implement it.
struct TensorStorage {
  static std::shared_ptr<const void> ownerOf(const Tensor& tensor) { return tensor.data_; }

  /// Every container's `items_` is one of these.
  struct Items;
  static const Items& itemsOf(const Tensor& container);
  static Tensor containerOf(Container container, ElementType element,
                            std::shared_ptr<const Items> items);
};

}  // namespace mir
