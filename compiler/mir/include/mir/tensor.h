#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "mir/dim.h"
#include "mir/element_type.h"

namespace mir {

inline constexpr size_t kMaxRank = 12;

using Extents = std::vector<int64_t>;

/// What a value is, if it is not an array: a list of arrays, or an array or a list that may be
/// absent.
enum class Container : uint8_t { None, Sequence, Optional, OptionalSequence };

/// The type of a graph value. The rank is static; the extents need not be. A container has an empty
/// shape, because its items each have their own.
struct Type {
  ElementType element = ElementType::F32;
  Shape shape;
  Container container = Container::None;

  int64_t rank() const { return std::ssize(shape); }
  /// Such as "f32[batch, 384]" or "sequence<f32>".
  std::string toString() const;
  bool operator==(const Type&) const = default;
};

/// A dense, row-major array, or a container of them. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;

  /// Allocates zeroed elements. Throws if they can't fit in this machine's memory.
  Tensor(ElementType element, Extents shape);

  /// Uses memory that `owner`, or else the caller, keeps alive. It must be aligned for `element`.
  static Tensor borrow(ElementType element, Extents shape, const void* data,
                       const std::shared_ptr<const void>& owner = nullptr);

  /// Uses memory on a backend's device. Only a Context of that backend can read or write it.
  static Tensor borrowFromDevice(ElementType element, Extents shape, const void* data,
                                 const std::shared_ptr<const void>& owner = nullptr);

  /// Converts `values`, given in row-major order, to `element`.
  static Tensor ofReals(ElementType element, Extents shape, std::span<const double> values);
  static Tensor ofIntegers(ElementType element, Extents shape, std::span<const int64_t> values);

  /// A sequence of arrays on the host, or an optional with one item or none. It has no elements of
  /// its own, and its `shape` is that of its first item.
  static Tensor holding(Container container, ElementType element, std::vector<Tensor> items);
  Container container() const { return container_; }
  std::span<const Tensor> items() const;

  ElementType element() const { return element_; }
  const Extents& shape() const { return shape_; }
  Type type() const;
  int64_t size() const { return size_; }
  size_t byteSize() const { return static_cast<size_t>(size_) * bytesOf(element_); }

  bool isOnDevice() const { return isOnDevice_; }

  const std::byte* data() const { return data_.get(); }
  std::byte* data() { return data_.get(); }

  /// T must be the storage of the element type.
  template <class T>
  std::span<const T> elements() const {
    return {reinterpret_cast<const T*>(data()), static_cast<size_t>(size_)};
  }
  template <class T>
  std::span<T> elements() {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(size_)};
  }

  Scalar at(int64_t index) const;
  void set(int64_t index, Scalar value);
  std::vector<double> toReals() const;
  std::vector<int64_t> toIntegers() const;

  /// A copy with elements of its own. Throws if they are on a device.
  Tensor clone() const;
  /// The same elements under another shape of equal size.
  Tensor reshaped(Extents shape) const;

  /// Equal types and equal bytes.
  bool operator==(const Tensor& other) const;

 private:
  friend struct TensorStorage;

  ElementType element_ = ElementType::F32;
  Container container_ = Container::None;
  bool isOnDevice_ = false;
  Extents shape_ = {0};
  int64_t size_ = 0;
  std::shared_ptr<std::byte> data_;
  std::shared_ptr<const std::vector<Tensor>> items_;
};

/// Throws on a negative extent, or a count whose size in bytes would overflow.
int64_t elementCount(std::span<const int64_t> shape);

Extents evaluate(std::span<const Dim> shape, const Bindings& bindings);
/// The extents, if all are constant.
std::optional<Extents> staticExtents(std::span<const Dim> shape);

}  // namespace mir
