#pragma once

#include "kernels.h"

namespace mir::cpu {

/// The constant weights, scales and zero points of a PackedProduct, rearranged into PackedPanels.
/// They take no more room than in the model, but for the columns that fill the last panel up.
class PackedPanels {
 public:
  PackedPanels(const ops::PackedProduct& op, const Request& request);

  int64_t width() const { return width_; }
  int64_t blocks() const { return first_.blocks; }
  PackedPanel operator[](int64_t index) const;

 private:
  int64_t width_;
  std::shared_ptr<const std::byte> numbers_;
  std::shared_ptr<const std::byte> scales_;
  std::shared_ptr<const std::byte> zeros_;
  PackedPanel first_ = {};
};

}  // namespace mir::cpu
