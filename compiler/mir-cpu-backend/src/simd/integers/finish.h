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

// Each of these two takes a copy, because the stores could otherwise be thought to change it.

template <Stores kStores>
__attribute__((flatten)) void finishAsWords(const IntegerFinish finish) {
  const Floats low = splat(finish.requantization.low);
  const Floats high = splat(finish.requantization.high);
  for (int64_t row = 0; row < finish.rows; ++row) {
    forEachBundle(finish.columns, [&]<int kVectors>(int64_t column, int64_t elements) {
      const int64_t count = elements / kVectors;
      std::byte* to = finish.result + (row * finish.resultPitch + column) * kWordBytes;
      Bits exact[kVectors];
      loadExact(exact, finish, row, column, count);
      Floats values[kVectors];
      MIR_UNROLL for (int i = 0; i < kVectors; ++i) values[i] = asWords(exact[i]);
      if constexpr (kStores == Stores::Real) makeReal(values, exact, finish, row, column, count);
      MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
        if (finish.clampsReal) values[i] = smaller(high, larger(low, values[i]));
        storeSome(to + i * kVectorBytes, values[i], count);
      }
    });
  }
}

// The scales and addends of some columns become one product and one sum, and the rows then go by.
__attribute__((flatten)) void finishAsBytes(const IntegerFinish finish) {
  const Requantizer requantizer(finish.requantization);
  const float factor = finish.requantization.factor;
  forEachBundle(finish.columns, [&]<int kVectors>(int64_t column, int64_t elements) {
    const int64_t count = elements / kVectors;
    Floats slopes[kVectors];
    Floats intercepts[kVectors] = {};
    MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
      const int64_t first = column + i * kLanes;
      slopes[i] = splat(*finish.rowFactors);
      if (finish.factors != nullptr) slopes[i] *= loadSome(finish.factors + first, count);
      for (const float* addend : finish.addends) {
        if (addend != nullptr) intercepts[i] += loadSome(addend + first, count);
      }
      slopes[i] *= factor;
      intercepts[i] *= factor;
    }
    for (int64_t row = 0; row < finish.rows; ++row) {
      Bits exact[kVectors];
      loadExact(exact, finish, row, column, count);
      Floats values[kVectors];
      MIR_UNROLL for (int i = 0; i < kVectors; ++i) {
        const Floats sum = __builtin_convertvector(reinterpret_cast<Ints>(exact[i]), Floats);
        values[i] = multiplyAdd(sum, slopes[i], intercepts[i]);
      }
      requantizer.store(finish.result + row * finish.resultPitch + column, values, elements);
    }
  });
}

void finishIntegers(const IntegerFinish& finish) {
  if (finish.stores == Stores::Exact) finishAsWords<Stores::Exact>(finish);
  if (finish.stores == Stores::Real) finishAsWords<Stores::Real>(finish);
  if (finish.stores == Stores::Bytes) finishAsBytes(finish);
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
