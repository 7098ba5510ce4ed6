#pragma once

#include <functional>
#include <optional>

#include "mir/backend.h"

namespace mir::cpu {

/// An operand whose elements and shape are known at compile time, so that it can be packed once.
class Weights {
 public:
  /// Only the last `rank` axes may move; nothing if they broadcast, since packing would inflate
  /// them.
  static std::optional<Weights> find(const Plan& plan, const View& view, int rank);

  /// The last `rank` axes.
  const BoundView& view() const { return view_; }

  /// `layout` names the packing, apart from this view of the tensor, which is added to it.
  std::shared_ptr<const float> packed(const std::string& layout, int64_t floats,
                                      const std::function<void(float*)>& pack) const;

 private:
  const Tensor* tensor_ = nullptr;
  BoundView view_;
};

}  // namespace mir::cpu
