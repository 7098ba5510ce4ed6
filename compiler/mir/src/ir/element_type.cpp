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

struct ElementInfo {
  std::string_view name;
  Family family;
  int bits;
  int mantissaBits = 0;
};

// In the order of ElementType.
constexpr std::array<ElementInfo, 13> kElements = {{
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
}};

const ElementInfo& infoOf(ElementType type) { return kElements[static_cast<size_t>(type)]; }

// An IEEE 754 binary format narrower than float, converted straight from and to double so that
// nothing is rounded twice.
class SmallFloat {
 public:
  explicit SmallFloat(const ElementInfo& info)
      : mantissaBits_(info.mantissaBits),
        signBit_(uint64_t{1} << (info.bits - 1)),
        infinity_((signBit_ - 1) >> mantissaBits_ << mantissaBits_),
        minExponent_(2 - (1 << (info.bits - mantissaBits_ - 2))) {}

  double decode(uint64_t bits) const {
    const uint64_t magnitude = bits & (signBit_ - 1);
    if (magnitude > infinity_) return std::numeric_limits<double>::quiet_NaN();
    const int binade = std::max(static_cast<int>(magnitude >> mantissaBits_) - 1, 0);
    const auto steps = static_cast<double>(magnitude - (uint64_t(binade) << mantissaBits_));
    const double value = magnitude == infinity_
                             ? std::numeric_limits<double>::infinity()
                             : std::ldexp(steps, minExponent_ + binade - mantissaBits_);
    return (bits & signBit_) != 0 ? -value : value;
  }

  uint64_t encode(double value) const {
    const uint64_t sign = std::signbit(value) ? signBit_ : 0;
    if (std::isnan(value)) return infinity_ | uint64_t{1} << (mantissaBits_ - 1);
    if (std::isinf(value)) return sign | infinity_;
    if (value == 0) return sign;
    const int exponent = std::max(std::ilogb(value), minExponent_);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), mantissaBits_ - exponent));
    // A carry out of the mantissa lands in the exponent, which is the right answer.
    const uint64_t magnitude =
        (uint64_t(exponent - minExponent_) << mantissaBits_) + static_cast<uint64_t>(steps);
    return sign | std::min(magnitude, infinity_);
  }

 private:
  int mantissaBits_;
  uint64_t signBit_;
  uint64_t infinity_;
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

size_t bytesOf(ElementType type) { return infoOf(type).bits / 8; }
bool isFloat(ElementType type) { return infoOf(type).family == Family::Float; }
bool isSigned(ElementType type) { return infoOf(type).family == Family::Signed; }
bool isUnsigned(ElementType type) { return infoOf(type).family == Family::Unsigned; }

ElementType accumulatorOf(ElementType type) {
  return isFloat(type) && type != ElementType::F64 ? ElementType::F32 : type;
}

double epsilonOf(ElementType type) { return std::ldexp(1.0, -infoOf(type).mantissaBits); }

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
