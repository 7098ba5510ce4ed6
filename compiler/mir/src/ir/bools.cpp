#include "mir/ir/bools.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace mir {
namespace {

bool isCanonical(const Tensor& tensor) {
  if (tensor.element() != ElementType::Bool || tensor.isOnDevice()) return true;
  if (tensor.container() != Container::None)
    return std::all_of(tensor.items().begin(), tensor.items().end(), isCanonical);
  // With no early exit, this loop is vectorised.
  const std::span<const uint8_t> bytes = tensor.elements<uint8_t>();
  return std::accumulate(bytes.begin(), bytes.end(), uint8_t{0}, std::bit_or<>()) <= 1;
}

}  // namespace

Tensor withCanonicalBools(const Tensor& tensor) {
  if (isCanonical(tensor)) return tensor;
  if (tensor.container() != Container::None) {
    std::vector<Tensor> items;
    for (const Tensor& item : tensor.items()) items.push_back(withCanonicalBools(item));
    return Tensor::holding(tensor.container(), tensor.element(), std::move(items));
  }
  Tensor copy = tensor.clone();
  for (uint8_t& byte : copy.elements<uint8_t>()) byte = byte != 0 ? 1 : 0;
  return copy;
}

CanonicalInputs::CanonicalInputs(std::span<const Tensor> given) : given_(given) {
  if (std::all_of(given.begin(), given.end(), isCanonical)) return;
  for (const Tensor& input : given) copies_.push_back(withCanonicalBools(input));
}

}  // namespace mir
