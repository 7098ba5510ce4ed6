#include "weights.h"

#include <bit>
#include <cstring>

#include "loops/plane.h"
#include "mir/runtime/packed_weights.h"
#include "mir/support/format.h"

namespace mir::cpu {
namespace {

bool holdsDecayedFloats(const Tensor& weights) {
  if (weights.element() != ElementType::F32) return false;
  // Positive floats are ordered as their bits are, and those don't depend on the flushing mode.
  using Bits = int32_t __attribute__((vector_size(16)));
  constexpr auto kDecayed = std::bit_cast<int32_t>(0x1p-100F);
  constexpr auto kOrdinary = std::bit_cast<int32_t>(0x1p-30F);
  Bits decayed = {};
  Bits ordinary = {};
  const auto look = [&](size_t start, size_t count) {
    Bits magnitudes = {};
    std::memcpy(&magnitudes, weights.data() + start, count);
    magnitudes &= INT32_MAX;
    decayed |= (magnitudes > 0) & (magnitudes < kDecayed);
    ordinary |= magnitudes >= kOrdinary;
  };
  const size_t whole = weights.byteSize() / sizeof(Bits) * sizeof(Bits);
  for (size_t start = 0; start < whole; start += sizeof(Bits)) look(start, sizeof(Bits));
  look(whole, weights.byteSize() - whole);
  const auto any = [](Bits x) { return (x[0] | x[1] | x[2] | x[3]) != 0; };
  return any(decayed) && any(ordinary);
}

}  // namespace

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
  // The finding follows the packed bytes, so that the cache spares a later start the search too.
  const auto packAndSearch = [&](std::byte* to) {
    pack(to);
    to[bytes] = static_cast<std::byte>(holdsDecayedFloats(*plan_->constantBehind(*source_)));
  };
  std::shared_ptr<const std::byte> result =
      packedWeights(*plan_, *source_, key, bytes + 1, packAndSearch);
  haveDecayed_ = result.get()[bytes] != std::byte{0};
  return result;
}

}  // namespace mir::cpu
