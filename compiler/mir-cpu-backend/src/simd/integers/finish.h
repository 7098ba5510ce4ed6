#pragma once

// From integer sums to results.

#include "simd/integers/bytes.h"

namespace mir::cpu {
namespace {

using Stores = IntegerFinish::Stores;

// The functions below are for `kVectors` vectors from `column` on, each of which has `count`
// columns.

template <int kVectors>
MIR_INLINE void loadExact(Bits (&exact)[kVectors], const IntegerFinish& finish, int64_t row,
                          int64_t column, int64_t count) {
  const auto forEach = [&](const int32_t* columns, auto update) {
    MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
      update(exact[i], unsignedBits(loadSome(columns + column + i * kLanes, count)));
    }
  };
  const auto subtractProducts = [&](const int32_t* rows, const int32_t* columns) {
    if (rows == nullptr) return;
    const Bits ofRow = unsignedBits(loadSplat(rows + row));
    forEach(columns, [&](Bits& sum, Bits ofColumn) { sum -= ofRow * ofColumn; });
  };
  forEach(finish.sums + row * finish.sumPitch, [](Bits& sum, Bits given) { sum = given; });
  subtractProducts(finish.rowZeros, finish.columnSums);
  subtractProducts(finish.rowSums, finish.columnZeros);
  if (finish.integerBias != nullptr)
    forEach(finish.integerBias, [](Bits& sum, Bits bias) { sum += bias; });
}

template <int kVectors>
MIR_INLINE void makeReal(Floats (&real)[kVectors], const Bits (&exact)[kVectors],
                         const IntegerFinish& finish, int64_t row, int64_t column, int64_t count) {
  const auto forEach = [&](const float* columns, auto update) {
    if (columns == nullptr) return;
    MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
      update(real[i], loadSome(columns + column + i * kLanes, count));
    }
  };
  MIR_UNROLL for (int i = 0; i < kVectors; ++i) real[i] = loadSplat(finish.rowFactors + row);
  forEach(finish.factors, [](Floats& factor, Floats ofColumn) { factor *= ofColumn; });
  MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
    real[i] *= __builtin_convertvector(reinterpret_cast<Ints>(exact[i]), Floats);
  }
  MIR_UNROLL for (int which = 0; which < 2; ++which) {
    if (finish.addends[which] == nullptr) break;
    forEach(finish.addends[which] + row * finish.addendPitches[which],
            [](Floats& sum, Floats addend) { sum += addend; });
  }
}

template <Stores kStores>
__attribute__((flatten)) void finishAs(const IntegerFinish& given) {
  // A copy, because the stores could otherwise be thought to change it.
  const IntegerFinish finish = given;
  const Requantizer requantizer(finish.requantization);
  const Floats factor = splat(finish.requantization.factor);
  constexpr int64_t kWidth = kStores == Stores::Bytes ? 1 : kWordBytes;
  for (int64_t row = 0; row < finish.rows; ++row) {
    forEachBundle(finish.columns, [&]<int kVectors>(int64_t column, int64_t elements) {
      const int64_t count = elements / kVectors;
      std::byte* to = finish.result + (row * finish.resultPitch + column) * kWidth;
      Bits exact[kVectors];
      loadExact(exact, finish, row, column, count);
      Floats values[kVectors];
      MIR_UNROLL for (int i = 0; i < kVectors; ++i) values[i] = asWords(exact[i]);
      if constexpr (kStores != Stores::Exact) makeReal(values, exact, finish, row, column, count);
      if constexpr (kStores == Stores::Bytes) {
        MIR_UNROLL for (int i = 0; i < kVectors; ++i) values[i] *= factor;
        requantizer.store(to, values, elements);
      } else {
        MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
          if (finish.clampsReal) values[i] = requantizer.clamped(values[i]);
          storeSome(to + i * kVectorBytes, values[i], count);
        }
      }
    });
  }
}

void finishIntegers(const IntegerFinish& finish) {
  if (finish.stores == Stores::Exact) finishAs<Stores::Exact>(finish);
  if (finish.stores == Stores::Real) finishAs<Stores::Real>(finish);
  if (finish.stores == Stores::Bytes) finishAs<Stores::Bytes>(finish);
}

template <class Byte>
__attribute__((flatten)) void addBytesOf(uint8_t* to, const uint8_t* a, const uint8_t* b,
                                         int64_t length, const ByteSum& given) {
  const ByteSum sum = given;
  const Requantizer requantizer(sum.requantization);
  forEachBundle(length, [&]<int kVectors>(int64_t index, int64_t count) {
    const auto centred = [&](const uint8_t* from, int side) {
      uint8_t last[kLanes] = {};
      if (count < kLanes) __builtin_memcpy(last, from, count);
      const Ints bytes = loadWidened<Byte>(count < kLanes ? last : from);
      return __builtin_convertvector(bytes - sum.zeroPoints[side], Floats);
    };
    Floats values[kVectors];
    MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
      const Floats first = centred(a + index + i * kLanes, 0) * sum.scales[0];
      values[i] = multiplyAdd(centred(b + index + i * kLanes, 1), splat(sum.scales[1]), first);
    }
    requantizer.store(to + index, values, count);
  });
}

void addBytes(uint8_t* to, const uint8_t* a, const uint8_t* b, int64_t count, const ByteSum& sum) {
  (sum.isSigned ? addBytesOf<int8_t> : addBytesOf<uint8_t>)(to, a, b, count, sum);
}

}  // namespace
}  // namespace mir::cpu
