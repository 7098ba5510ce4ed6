#include "kernels/weights.h"

#include "mir/support/format.h"
#include "weight_cache.h"

namespace mir::cpu {

std::optional<Weights> Weights::find(const Plan& plan, const View& view, int rank) {
  Weights weights;
  weights.tensor_ = plan.constantBehind(view);
  if (weights.tensor_ == nullptr || weights.tensor_->size() == 0 || !view.offset.isConstant())
    return std::nullopt;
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
  weights.view_.data = const_cast<std::byte*>(weights.tensor_->data()) +
                       *view.offset.constant() * bytesOf(view.type.element);
  return weights;
}

std::shared_ptr<const float> Weights::packed(const std::string& layout, int64_t floats,
                                             const std::function<void(float*)>& pack) const {
  const std::string key =
      fmt::format("{} {}{} by {} from {}", layout, nameOf(view_.element),
                  listOf(std::span(view_.shape).first(view_.rank)),
                  listOf(std::span(view_.strides).first(view_.rank)), view_.data - tensor_->data());
  const std::shared_ptr<const std::byte> bytes =
      packedWeights(*tensor_, key, floats * sizeof(float),
                    [&](std::byte* to) { pack(reinterpret_cast<float*>(to)); });
  return {bytes, reinterpret_cast<const float*>(bytes.get())};
}

}  // namespace mir::cpu
