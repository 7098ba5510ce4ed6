#include "mir/tensor.h"

#include <algorithm>

#include "mir/support/files.h"
#include "mir/support/format.h"
#include "mir/support/memory.h"

namespace mir {
namespace {

void checkCount(const Tensor& tensor, size_t count) {
  if (static_cast<size_t>(tensor.size()) != count) {
    fail("{} values can't fill {}", count, tensor.type().toString());
  }
}

// Comparing mapped weights leaves none of them in memory.
bool haveSameBytes(const Tensor& a, const Tensor& b) {
  constexpr size_t kLarge = size_t{1} << 20;
  if (a.data() == b.data()) return true;
  if (a.byteSize() < kLarge) return bytesOf(a) == bytesOf(b);
  const MappedFile right = storageOf(b);
  bool same = true;
  forEachChunk(storageOf(a), [&](std::string_view chunk) {
    const size_t offset = chunk.data() - bytesOf(a).data();
    const std::string_view other = right.bytes.substr(offset, chunk.size());
    same = same && chunk == other;
    releasePages({other, right.owner});
  });
  return same;
}

}  // namespace

std::string Type::toString() const {
  const std::string_view name = nameOf(element);
  if (container == Container::None) return std::string(name) + mir::toString(shape);
  if (container == Container::OptionalSequence) return fmt::format("optional<sequence<{}>>", name);
  return fmt::format("{}<{}>", container == Container::Sequence ? "sequence" : "optional", name);
}

int64_t elementCount(std::span<const int64_t> shape) {
  constexpr int64_t kMostElements = int64_t{1} << 59;
  if (shape.size() > kMaxRank) fail("rank {} is above the limit of {}", shape.size(), kMaxRank);
  // Zeros are skipped, because the strides of an empty array must not overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) fail("the shape {} has a negative extent", listOf(shape));
    empty = empty || extent == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(extent, 1), &count) ||
        count > kMostElements) {
      fail("the shape {} is too large", listOf(shape));
    }
  }
  return empty ? 0 : count;
}

Extents evaluate(std::span<const Dim> shape, const Bindings& bindings) {
  Extents extents;
  extents.reserve(shape.size());
  for (const Dim& extent : shape) extents.push_back(extent.evaluate(bindings));
  return extents;
}

std::optional<Extents> staticExtents(std::span<const Dim> shape) {
  if (!std::all_of(shape.begin(), shape.end(), [](const Dim& d) { return d.isConstant(); })) {
    return std::nullopt;
  }
  return evaluate(shape, {});
}

Tensor::Tensor(ElementType element, Extents shape)
    : element_(element),
      shape_(std::move(shape)),
      size_(elementCount(shape_)),
      data_(allocateBytes(byteSize())) {}

Tensor Tensor::borrow(ElementType element, Extents shape, const void* data,
                      const std::shared_ptr<const void>& owner) {
  Tensor tensor;
  tensor.element_ = element;
  tensor.size_ = elementCount(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = {owner, static_cast<std::byte*>(const_cast<void*>(data))};
  return tensor;
}

Tensor Tensor::borrowFromDevice(ElementType element, Extents shape, const void* data,
                                const std::shared_ptr<const void>& owner) {
  Tensor tensor = borrow(element, std::move(shape), data, owner);
  tensor.isOnDevice_ = true;
  return tensor;
}

Tensor Tensor::ofReals(ElementType element, Extents shape, std::span<const double> values) {
  Tensor tensor(element, std::move(shape));
  checkCount(tensor, values.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set(i, castScalar(Scalar::ofReal(values[i]), ElementType::F64, element));
  }
  return tensor;
}

Tensor Tensor::ofIntegers(ElementType element, Extents shape, std::span<const int64_t> values) {
  Tensor tensor(element, std::move(shape));
  checkCount(tensor, values.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    tensor.set(i, castScalar(Scalar::ofInteger(values[i]), ElementType::I64, element));
  }
  return tensor;
}

Type Tensor::type() const {
  if (container_ != Container::None) return {element_, {}, container_};
  return {element_, Shape(shape_.begin(), shape_.end())};
}

Scalar Tensor::at(int64_t index) const {
  return loadScalar(element_, data() + index * bytesOf(element_));
}

void Tensor::set(int64_t index, Scalar value) {
  storeScalar(element_, data() + index * bytesOf(element_), value);
}

std::vector<double> Tensor::toReals() const {
  if (element_ == ElementType::F32) return {elements<float>().begin(), elements<float>().end()};
  std::vector<double> values(size_);
  for (int64_t i = 0; i < size_; ++i)
    values[i] = castScalar(at(i), element_, ElementType::F64).real();
  return values;
}

std::vector<int64_t> Tensor::toIntegers() const {
  // Quantised weights are large, and are read this way when their columns are summed.
  if (element_ == ElementType::I8) return {elements<int8_t>().begin(), elements<int8_t>().end()};
  if (element_ == ElementType::U8) return {elements<uint8_t>().begin(), elements<uint8_t>().end()};
  std::vector<int64_t> values(size_);
  for (int64_t i = 0; i < size_; ++i) {
    values[i] = castScalar(at(i), element_, ElementType::I64).integer();
  }
  return values;
}

Tensor Tensor::clone() const {
  if (isOnDevice_) fail("a tensor on a device can't be cloned");
  if (container_ != Container::None) {
    std::vector<Tensor> copies;
    for (const Tensor& item : items()) copies.push_back(item.clone());
    return holding(container_, element_, std::move(copies));
  }
  Tensor copy(element_, shape_);
  std::copy_n(data(), byteSize(), copy.data());
  return copy;
}

Tensor Tensor::reshaped(Extents shape) const {
  Tensor tensor = borrow(element_, std::move(shape), data(), data_);
  checkCount(tensor, size_);
  tensor.isOnDevice_ = isOnDevice_;
  return tensor;
}

bool Tensor::operator==(const Tensor& other) const {
  return element_ == other.element_ && shape_ == other.shape_ && container_ == other.container_ &&
         std::equal(items().begin(), items().end(), other.items().begin(), other.items().end()) &&
         haveSameBytes(*this, other);
}

}  // namespace mir
