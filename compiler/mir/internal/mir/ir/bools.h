#pragma once

#include <span>
#include <vector>

#include "mir/tensor.h"

/// Any byte but 0 is true to a caller, while kernels rely on 0 and 1.
namespace mir {

/// The tensor itself or, if it or an item has a bool that is neither 0 nor 1, a copy with a 1
/// there. A tensor on a device is left as it is.
Tensor withCanonicalBools(const Tensor& tensor);

/// The same for a run's inputs. It allocates nothing unless one needs a copy.
class CanonicalInputs {
 public:
  explicit CanonicalInputs(std::span<const Tensor> given);

  std::span<const Tensor> tensors() const { return copies_.empty() ? given_ : copies_; }

 private:
  std::span<const Tensor> given_;
  std::vector<Tensor> copies_;
};

}  // namespace mir
