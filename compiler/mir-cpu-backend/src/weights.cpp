#include "weights.h"

#include "loops/plane.h"
#include "mir/runtime/packed_weights.h"
#include "mir/support/format.h"

namespace mir::cpu {

std::optional<Weights> Weights::find(const Plan& plan, const View& view, int rank) {
  const Tensor* constant = plan.constantBehind(view);
  if (constant == nullptr || constant->size() == 0 || !view.offset.isConstant())
    return std::nullopt;
  Weights weights;
  weights.plan_ = &plan;
  weights.source_ = &view;
  const int64_t leading = view.type.rank() - rank;
  weights.view_ = {.element = view.type.element, .rank = rank};
  for (int64_t axis = 0; axis < view.type.rank(); ++axis) {
    const Dim& extent = view.type.shape[axis];
    const Dim& stride = view.strides[axis];
    if (axis < leading) {
      if (stride != 0 && extent != 1) return std::nullopt;
      continue;
    }
    if (!extent.isConstant() || !stride.isConstant() || extent == 0 || (stride == 0 && extent != 1))
      return std::nullopt;
    weights.view_.shape[axis - leading] = *extent.constant();
    weights.view_.strides[axis - leading] = *stride.constant();
  }
  const int64_t start = *view.offset.constant() * widthOf(view.type.element);
  weights.view_.data = const_cast<std::byte*>(constant->data()) + start;
  return weights;
}

std::shared_ptr<const std::byte> Weights::packed(
    const std::string& layout, size_t bytes, const std::function<void(std::byte*)>& pack) const {
  const std::string key =
      fmt::format("{} {}{} by {} from element {}", layout, nameOf(view_.element),
                  listOf(std::span(view_.shape).first(view_.rank)),
                  listOf(std::span(view_.strides).first(view_.rank)), source_->offset.toString());
  return packedWeights(*plan_, *source_, key, bytes, pack);
}

}  // namespace mir::cpu
