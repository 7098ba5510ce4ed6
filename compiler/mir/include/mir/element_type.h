#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace mir {

enum class ElementType : uint8_t {
  F16,
  BF16,
  F32,
  F64,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  Bool
};

/// The short name that the text form uses, such as "f32".
std::string_view nameOf(ElementType type);
std::optional<ElementType> elementTypeNamed(std::string_view name);

size_t bytesOf(ElementType type);
bool isFloat(ElementType type);
bool isSigned(ElementType type);    ///< A signed integer.
bool isUnsigned(ElementType type);  ///< An unsigned integer; bool is not one.
inline bool isInteger(ElementType type) { return isSigned(type) || isUnsigned(type); }

/// The narrowest type in which a backend may sum elements of `type`.
ElementType accumulatorOf(ElementType type);

/// The distance from 1 to the next value of a float type.
double epsilonOf(ElementType type);

/// One element, widened without loss. The element type says which accessor is meaningful:
/// `real` for floats, and `integer` for the rest (u64 keeps its bit pattern).
class Scalar {
 public:
  Scalar() = default;
  static Scalar ofReal(double value) { return Scalar(std::bit_cast<int64_t>(value)); }
  static Scalar ofInteger(int64_t value) { return Scalar(value); }

  double real() const { return std::bit_cast<double>(bits_); }
  int64_t integer() const { return bits_; }

  /// Compares bits, so NaN equals itself and 0 differs from -0.
  bool operator==(const Scalar&) const = default;

 private:
  explicit Scalar(int64_t bits) : bits_(bits) {}
  int64_t bits_ = 0;
};

Scalar loadScalar(ElementType type, const std::byte* address);

/// Floats round to nearest, ties to even. Integers wrap.
void storeScalar(ElementType type, std::byte* address, Scalar value);

/// The value that `storeScalar` would keep.
Scalar roundScalar(ElementType type, Scalar value);

/// The meaning of Cast. A float becomes an integer by truncating to 64 bits, saturating there
/// (NaN gives 0), and then wrapping to the narrower type.
Scalar castScalar(Scalar value, ElementType from, ElementType to);

}  // namespace mir
