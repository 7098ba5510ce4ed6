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
  Bool,
  // The narrow types. In memory each element has a byte to itself.
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0,
  F6E2M3,
  F6E3M2,
  F4E2M1,
  I4,
  U4,
  I2,
  U2,
};

/// The short name that the text form uses, such as "f32".
std::string_view nameOf(ElementType type);
std::optional<ElementType> elementTypeNamed(std::string_view name);

size_t bytesOf(ElementType type);
/// The bits that hold a value, which for a narrow type may be fewer than its byte has.
int bitsOf(ElementType type);
/// A step that touches a narrow type is never offered to a backend.
inline bool isNarrow(ElementType type) { return type > ElementType::Bool; }
bool isFloat(ElementType type);
bool isSigned(ElementType type);    ///< A signed integer.
bool isUnsigned(ElementType type);  ///< An unsigned integer; bool is not one.
inline bool isInteger(ElementType type) { return isSigned(type) || isUnsigned(type); }

/// The narrowest type in which a backend may sum elements of `type`.
ElementType accumulatorOf(ElementType type);

/// The distance from 1 to the next value of a float type.
double epsilonOf(ElementType type);

/// The largest finite value of a float type.
double largestOf(ElementType type);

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

/// Floats round to nearest, ties to even. One that is too large becomes infinite or, if its type
/// has no infinity, NaN or, failing that, the largest value. Integers wrap.
void storeScalar(ElementType type, std::byte* address, Scalar value);

/// The value that `storeScalar` would keep.
Scalar roundScalar(ElementType type, Scalar value);

/// The meaning of Cast. A float becomes an integer by truncating to 64 bits, saturating there
/// (NaN gives 0), and then wrapping to the narrower type.
Scalar castScalar(Scalar value, ElementType from, ElementType to);

}  // namespace mir
