#include "mir/element_type.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace mir {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read as they lie in files");

enum class Family : uint8_t { Float, Signed, Unsigned, Bool };

// What a float format does with its spare bit patterns.
enum class Specials : uint8_t {
  Ieee,
  TopIsNaN,           // No infinity.
  NegativeZeroIsNaN,  // No infinity, and a bias that is one higher.
  None,
  PowersOfTwo,  // No sign, no mantissa and no zero; the top pattern is NaN.
};

struct ElementInfo {
  std::string_view name;
  Family family;
  int bits;
  int mantissaBits = 0;
  Specials specials = Specials::Ieee;
};

// In the order of ElementType.
constexpr auto kElements = std::to_array<ElementInfo>({
    {"f16", Family::Float, 16, 10},
    {"bf16", Family::Float, 16, 7},
    {"f32", Family::Float, 32, 23},
    {"f64", Family::Float, 64, 52},
    {"i8", Family::Signed, 8},
    {"i16", Family::Signed, 16},
    {"i32", Family::Signed, 32},
    {"i64", Family::Signed, 64},
    {"u8", Family::Unsigned, 8},
    {"u16", Family::Unsigned, 16},
    {"u32", Family::Unsigned, 32},
    {"u64", Family::Unsigned, 64},
    {"bool", Family::Bool, 8},
    {"f8e4m3fn", Family::Float, 8, 3, Specials::TopIsNaN},
    {"f8e4m3fnuz", Family::Float, 8, 3, Specials::NegativeZeroIsNaN},
    {"f8e5m2", Family::Float, 8, 2},
    {"f8e5m2fnuz", Family::Float, 8, 2, Specials::NegativeZeroIsNaN},
    {"f8e8m0", Family::Float, 8, 0, Specials::PowersOfTwo},
    {"f6e2m3", Family::Float, 6, 3, Specials::None},
    {"f6e3m2", Family::Float, 6, 2, Specials::None},
    {"f4e2m1", Family::Float, 4, 1, Specials::None},
    {"i4", Family::Signed, 4},
    {"u4", Family::Unsigned, 4},
    {"i2", Family::Signed, 2},
    {"u2", Family::Unsigned, 2},
});

const ElementInfo& infoOf(ElementType type) { return kElements[static_cast<size_t>(type)]; }

// A binary format narrower than float, converted straight from and to double so that nothing is
// rounded twice.
class SmallFloat {
 public:
  explicit SmallFloat(const ElementInfo& info)
      : specials_(info.specials),
        mantissaBits_(info.mantissaBits),
        signBit_(uint64_t{1} << (info.bits - 1)),
        largest_(signBit_ - 1),
        minExponent_(2 - (1 << (info.bits - mantissaBits_ - 2))) {
    if (specials_ == Specials::Ieee) largest_ -= uint64_t{1} << mantissaBits_;
    if (specials_ == Specials::TopIsNaN) --largest_;
    if (specials_ == Specials::NegativeZeroIsNaN) --minExponent_;
    if (specials_ == Specials::PowersOfTwo) largest_ = 2 * kPowerBias;
  }

  double largest() const { return decode(largest_); }

  double decode(uint64_t bits) const {
    if (specials_ == Specials::PowersOfTwo)
      return bits > largest_ ? kNaN : std::ldexp(1.0, static_cast<int>(bits) - kPowerBias);
    const uint64_t magnitude = bits & (signBit_ - 1);
    const bool isInfinite = specials_ == Specials::Ieee && magnitude == largest_ + 1;
    if (magnitude > largest_ && !isInfinite) return kNaN;
    if (specials_ == Specials::NegativeZeroIsNaN && bits == signBit_) return kNaN;
    const int binade = std::max(static_cast<int>(magnitude >> mantissaBits_) - 1, 0);
    const auto steps = static_cast<double>(magnitude - (uint64_t(binade) << mantissaBits_));
    const double value =
        isInfinite ? HUGE_VAL : std::ldexp(steps, minExponent_ + binade - mantissaBits_);
    return (bits & signBit_) != 0 ? -value : value;
  }

  uint64_t encode(double value) const {
    if (std::isnan(value)) return notANumber();
    if (specials_ == Specials::PowersOfTwo) return encodePower(std::abs(value));
    const uint64_t sign = std::signbit(value) ? signBit_ : 0;
    const uint64_t magnitude = std::isinf(value) ? largest_ + 1 : encodeFinite(std::abs(value));
    if (magnitude == 0 && specials_ == Specials::NegativeZeroIsNaN) return 0;
    if (magnitude <= largest_) return sign | magnitude;
    if (specials_ == Specials::None) return sign | largest_;
    return specials_ == Specials::Ieee ? sign | (largest_ + 1) : notANumber();
  }

 private:
  static constexpr int kPowerBias = 127;
  static constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

  uint64_t encodeFinite(double value) const {
    if (value == 0) return 0;
    const int exponent = std::max(std::ilogb(value), minExponent_);
    const double steps = std::nearbyint(std::ldexp(value, mantissaBits_ - exponent));
    // A carry out of the mantissa lands in the exponent, which is the right answer.
    return (uint64_t(exponent - minExponent_) << mantissaBits_) + static_cast<uint64_t>(steps);
  }

  uint64_t encodePower(double value) const {
    if (value == 0) return 0;
    if (std::isinf(value)) return notANumber();
    const int below = std::ilogb(value);
    const int nearest = std::ldexp(value, -below) < 1.5 ? below : below + 1;
    return std::clamp(nearest + kPowerBias, 0, 2 * kPowerBias + 1);
  }

  // A format with no NaN gets -0.
  uint64_t notANumber() const {
    if (specials_ == Specials::Ieee) return (largest_ + 1) | uint64_t{1} << (mantissaBits_ - 1);
    return largest_ == signBit_ - 1 ? signBit_ : largest_ + 1;
  }

  Specials specials_;
  int mantissaBits_;
  uint64_t signBit_;
  uint64_t largest_;
  int minExponent_;
};

template <class T>
T read(const std::byte* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

int64_t wrap(int64_t value, const ElementInfo& info) {
  if (info.family == Family::Bool) return value != 0 ? 1 : 0;
  const int spare = 64 - info.bits;
  const uint64_t high = static_cast<uint64_t>(value) << spare;
  return info.family == Family::Signed ? static_cast<int64_t>(high) >> spare
                                       : static_cast<int64_t>(high >> spare);
}

int64_t truncateToInteger(double value, ElementType to) {
  if (to == ElementType::Bool) return value != 0 ? 1 : 0;
  if (std::isnan(value)) return 0;
  if (value < -0x1p63) return std::numeric_limits<int64_t>::min();
  if (value < 0x1p63) return static_cast<int64_t>(value);
  if (to != ElementType::U64) return std::numeric_limits<int64_t>::max();
  return value < 0x1p64 ? static_cast<int64_t>(static_cast<uint64_t>(value)) : -1;
}

template <class Integer>
double toReal(Integer value, ElementType to) {
  // Passing through double would round a large integer twice.
  return to == ElementType::F32 ? static_cast<float>(value) : static_cast<double>(value);
}

}  // namespace

std::string_view nameOf(ElementType type) { return infoOf(type).name; }

std::optional<ElementType> elementTypeNamed(std::string_view name) {
  for (size_t i = 0; i < kElements.size(); ++i) {
    if (kElements[i].name == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

size_t bytesOf(ElementType type) { return (infoOf(type).bits + 7) / 8; }
int bitsOf(ElementType type) { return infoOf(type).bits; }
bool isFloat(ElementType type) { return infoOf(type).family == Family::Float; }
bool isSigned(ElementType type) { return infoOf(type).family == Family::Signed; }
bool isUnsigned(ElementType type) { return infoOf(type).family == Family::Unsigned; }

ElementType accumulatorOf(ElementType type) {
  return isFloat(type) && type != ElementType::F64 ? ElementType::F32 : type;
}

double epsilonOf(ElementType type) { return std::ldexp(1.0, -infoOf(type).mantissaBits); }

double largestOf(ElementType type) {
  if (type == ElementType::F64) return std::numeric_limits<double>::max();
  if (type == ElementType::F32) return std::numeric_limits<float>::max();
  return SmallFloat(infoOf(type)).largest();
}

Scalar loadScalar(ElementType type, const std::byte* address) {
  if (type == ElementType::F32) return Scalar::ofReal(read<float>(address));
  if (type == ElementType::F64) return Scalar::ofReal(read<double>(address));
  const ElementInfo& info = infoOf(type);
  int64_t bits = 0;
  std::memcpy(&bits, address, bytesOf(type));
  return isFloat(type) ? Scalar::ofReal(SmallFloat(info).decode(bits))
                       : Scalar::ofInteger(wrap(bits, info));
}

void storeScalar(ElementType type, std::byte* address, Scalar value) {
  uint64_t bits = 0;
  if (type == ElementType::F32) {
    bits = std::bit_cast<uint32_t>(static_cast<float>(value.real()));
  } else if (type == ElementType::F64) {
    bits = std::bit_cast<uint64_t>(value.real());
  } else if (isFloat(type)) {
    bits = SmallFloat(infoOf(type)).encode(value.real());
  } else {
    bits = wrap(value.integer(), infoOf(type));
  }
  std::memcpy(address, &bits, bytesOf(type));
}

Scalar roundScalar(ElementType type, Scalar value) {
  if (type == ElementType::F32) return Scalar::ofReal(static_cast<float>(value.real()));
  if (type == ElementType::F64) return value;
  if (!isFloat(type)) return Scalar::ofInteger(wrap(value.integer(), infoOf(type)));
  const SmallFloat format(infoOf(type));
  return Scalar::ofReal(format.decode(format.encode(value.real())));
}

Scalar castScalar(Scalar value, ElementType from, ElementType to) {
  if (isFloat(from) && !isFloat(to)) {
    value = Scalar::ofInteger(truncateToInteger(value.real(), to));
  } else if (!isFloat(from) && isFloat(to)) {
    value =
        Scalar::ofReal(from == ElementType::U64 ? toReal(static_cast<uint64_t>(value.integer()), to)
                                                : toReal(value.integer(), to));
  }
  return roundScalar(to, value);
}

}  // namespace mir
