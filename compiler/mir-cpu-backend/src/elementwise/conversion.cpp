#include "elementwise/conversion.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "loops/plane.h"
#include "mir/support/format.h"

namespace mir::cpu {
namespace {

using enum ElementType;

struct Half {
  uint16_t bits;
};
struct Bfloat16 {
  uint16_t bits;
};

float widen(Bfloat16 x) { return std::bit_cast<float>(uint32_t{x.bits} << 16); }

float widen(Half x) {
  const uint32_t magnitude = uint32_t{x.bits & 0x7FFFU} << 13;
  // Multiplying moves the exponent to its new bias, and normalises a subnormal.
  const float value = magnitude >= 0x7C00U << 13 ? std::bit_cast<float>(magnitude | 0x7F800000U)
                                                 : std::bit_cast<float>(magnitude) * 0x1p112F;
  return (x.bits & 0x8000U) != 0 ? -value : value;
}

// Drops `dropped` low bits, rounding to nearest and ties to even.
uint32_t roundedShift(uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

Bfloat16 toBfloat16(float x) {
  return {
      static_cast<uint16_t>(std::isnan(x) ? 0x7FC0 : roundedShift(std::bit_cast<uint32_t>(x), 16))};
}

Half toHalf(float x) {
  const float size = std::abs(x);
  uint32_t magnitude = std::isnan(x) ? 0x7E00 : 0x7C00;
  if (size < 0x1p-14F) {
    magnitude = static_cast<uint32_t>(std::nearbyint(size * 0x1p24F));
  } else if (size < 0x1p16F) {
    magnitude = roundedShift(std::bit_cast<uint32_t>(size) - (112U << 23), 13);
  }
  return {static_cast<uint16_t>(magnitude | (std::signbit(x) ? 0x8000 : 0))};
}

template <class To, class From>
To truncate(From x) {
  if (std::isnan(x)) return 0;
  if (x < From(-0x1p63)) return static_cast<To>(std::numeric_limits<int64_t>::min());
  if (x < From(0x1p63)) return static_cast<To>(static_cast<int64_t>(x));
  if (!std::is_same_v<To, uint64_t>) return static_cast<To>(std::numeric_limits<int64_t>::max());
  return static_cast<To>(x < From(0x1p64) ? static_cast<uint64_t>(x)
                                          : std::numeric_limits<uint64_t>::max());
}

template <class To, class From>
To convert(From x) {
  if constexpr (std::is_same_v<To, From>) {
    return x;
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(widen(x));
  } else if constexpr (std::is_same_v<To, Half>) {
    return toHalf(static_cast<float>(x));
  } else if constexpr (std::is_same_v<To, Bfloat16>) {
    return toBfloat16(static_cast<float>(x));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    return truncate<To>(x);
  } else {
    return static_cast<To>(x);
  }
}

template <class From, class To>
void convertStrided(const Plane& out, const Plane* in, int64_t rows, int64_t columns) {
  const Plane source = *in;
  const Plane target = out;
  for (int64_t row = 0; row < rows; ++row) {
    const std::byte* from = source.data + row * source.row * int64_t{sizeof(From)};
    std::byte* to = target.data + row * target.row * int64_t{sizeof(To)};
    if (std::is_same_v<From, To> && source.column == 1 && target.column == 1) {
      std::memmove(to, from, columns * sizeof(To));
      continue;
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < columns; ++i) {
      From x;
      std::memcpy(&x, from + i * source.column * int64_t{sizeof(From)}, sizeof x);
      const To y = convert<To>(x);
      std::memcpy(to + i * target.column * int64_t{sizeof(To)}, &y, sizeof y);
    }
  }
}

// Each calls `visit` with a value of the C++ type that stores `type`.
MapFunction withLane(ElementType type, auto&& visit) {
  if (type == F32) return visit(float{});
  if (type == F64) return visit(double{});
  if (type == I32) return visit(int32_t{});
  if (type == I64) return visit(int64_t{});
  return type == U64 ? visit(uint64_t{}) : nullptr;
}

MapFunction stridedConversion(ElementType from, ElementType to) {
  if (from == to) {
    if (bytesOf(to) == 1) return convertStrided<uint8_t, uint8_t>;
    if (bytesOf(to) == 2) return convertStrided<uint16_t, uint16_t>;
    return bytesOf(to) == 4 ? convertStrided<uint32_t, uint32_t>
                            : convertStrided<uint64_t, uint64_t>;
  }
  if (from == U8 && to == I16) return convertStrided<uint8_t, int16_t>;
  if (from == I8 && to == I16) return convertStrided<int8_t, int16_t>;
  if (from == Bool && to == I32) return convertStrided<uint8_t, int32_t>;
  if (to == Bool)
    return withLane(from, [](auto x) -> MapFunction { return convertStrided<decltype(x), bool>; });

  // The other narrow types convert only to and from their own lane.
  const auto narrow = [&]<class Stored, class Lane>(ElementType type, Stored, Lane) -> MapFunction {
    if (from == type && to == laneOf(type)) return convertStrided<Stored, Lane>;
    return to == type && from == laneOf(type) ? convertStrided<Lane, Stored> : nullptr;
  };
  for (const MapFunction found :
       {narrow(F16, Half{}, float{}), narrow(BF16, Bfloat16{}, float{}),
        narrow(I8, int8_t{}, int32_t{}), narrow(U8, uint8_t{}, int32_t{}),
        narrow(I16, int16_t{}, int32_t{}), narrow(U16, uint16_t{}, int32_t{}),
        narrow(U32, uint32_t{}, int64_t{})}) {
    if (found != nullptr) return found;
  }
  return withLane(from, [&](auto x) {
    return withLane(to,
                    [](auto y) -> MapFunction { return convertStrided<decltype(x), decltype(y)>; });
  });
}

bool isSmallStride(int64_t stride) { return stride >= 2 && stride <= Interleaving::kMostStride; }

}  // namespace

std::optional<ElementType> laneOf(ElementType type) {
  if (type == F16 || type == BF16 || type == F32) return F32;
  if (type == I8 || type == U8 || type == I16 || type == U16 || type == I32 || type == Bool)
    return I32;
  if (type == U32 || type == I64) return I64;
  return type == F64 || type == U64 ? std::optional(type) : std::nullopt;
}

Conversion::Conversion(const InstructionSet& isa, ElementType from, ElementType to)
    : strided_(stridedConversion(from, to)),
      contiguous_(isa.conversion(from, to)),
      fromWidth_(widthOf(from)),
      toWidth_(widthOf(to)),
      transpose_(from == to && bytesOf(to) == 4 ? isa.transpose : nullptr),
      interleaving_(from == to ? isa.interleaving(toWidth_) : nullptr) {
  if (strided_ == nullptr) fail("the CPU backend can't convert {} to {}", nameOf(from), nameOf(to));
}

void Conversion::operator()(const Plane& out, const Plane& in, int64_t rows,
                            int64_t columns) const {
  const auto isOneRow = [&](const Plane& plane) { return plane.row == plane.column * columns; };
  if (rows > 1 && isOneRow(out) && isOneRow(in)) return (*this)(out, in, 1, rows * columns);
  if (columns == 1 && rows > 1) return (*this)(transposed(out), transposed(in), 1, rows);
  const bool isNarrow = columns <= kNarrowPlane && rows > 2 * kNarrowPlane;
  const bool interleaves = out.column == 1 && out.row == columns && in.row == 1;
  if (interleaving_ != nullptr && interleaves && isSmallStride(columns) && rows > columns) {
    interleaving_->interleave[columns - 2](out, &in, rows, columns);
  } else if (isNarrow) {
    copyColumns(out, in, rows, columns);
  } else if (rows <= kNarrowPlane && rows > 1 && in.row == 1 && in.column > 1) {
    copyColumns(transposed(out), transposed(in), columns, rows);
  } else if (contiguous_ != nullptr && out.column == 1 &&
             (in.column == 1 || (in.column == 0 && transpose_ != nullptr))) {
    contiguous_(out, &in, rows, columns);
  } else if (transpose_ != nullptr && out.column == 1 && in.row == 1 && in.column != 1) {
    transpose_(out.data, out.row, in.data, in.column, rows, columns);
  } else if (transpose_ != nullptr && in.column == 1 && out.row == 1 && out.column != 1) {
    transpose_(out.data, out.column, in.data, in.row, columns, rows);
  } else {
    stridedLoop(out, in)(out, &in, rows, columns);
  }
}

// Down each column, a stretch at a time so that the next column finds it in cache.
void Conversion::copyColumns(const Plane& out, const Plane& in, int64_t rows,
                             int64_t columns) const {
  constexpr int64_t kStretchBytes = 2048;
  const int64_t stretch = kStretchBytes / fromWidth_;
  const MapFunction loop = stridedLoop(transposed(out), transposed(in));
  for (int64_t row = 0; row < rows; row += stretch) {
    const Plane from = transposed(offset(in, fromWidth_, row, 0));
    loop(transposed(offset(out, toWidth_, row, 0)), &from, columns, std::min(stretch, rows - row));
  }
}

MapFunction Conversion::stridedLoop(const Plane& out, const Plane& in) const {
  const bool picks = interleaving_ != nullptr && out.column == 1 && isSmallStride(in.column);
  return picks ? interleaving_->pick[in.column - 2] : strided_;
}

}  // namespace mir::cpu
