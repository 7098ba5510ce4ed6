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

  /// `layout` names the packing, apart from this view of the tensor, which is added to it. The
  /// program keeps the result; see `packedWeights`.
  std::shared_ptr<const std::byte> packed(const std::string& layout, size_t bytes,
                                          const std::function<void(std::byte*)>& pack) const;
  /// Whether training has driven some of them to the edge of underflow, while others are ordinary.
  /// It is noticed as they are packed, and false until then.
  bool haveDecayed() const { return haveDecayed_; }

 private:
  const Plan* plan_ = nullptr;
  const View* source_ = nullptr;
  BoundView view_;
  mutable bool haveDecayed_ = false;
};

}  // namespace mir::cpu
