#pragma once

// Searches among floats.

#include "simd/vector.h"

namespace mir::cpu {
namespace {

// NaN is the largest, and an equal is not larger.
MIR_INLINE Ints isLarger(Floats a, Floats b) { return ~((a <= b) | isNaN(b)); }

__attribute__((flatten)) int64_t findLarger(const float* x, int64_t count, float limit) {
  int64_t done = 0;
  while (done + kLanes <= count && allLanes(~isLarger(load(x + done), splat(limit))))
    done += kLanes;
  while (done < count && isLarger(splat(x[done]), splat(limit))[0] == 0) ++done;
  return done;
}

__attribute__((flatten)) void findLargestRows(int32_t* rowOfEach, const float* x, int64_t pitch,
                                              int32_t rows, int64_t columns) {
  forEachVector(columns, [&](int64_t column, int64_t count) {
    Floats best = loadSome(x + column, count);
    Ints where = {};
    for (int32_t row = 1; row < rows; ++row) {
      const Floats next = loadSome(x + row * pitch + column, count);
      const Ints wins = isLarger(next, best);
      best = wins ? next : best;
      where = wins ? row - Ints{} : where;
    }
    storeSome(rowOfEach + column, fromBits(where), count);
  });
}

// In float32, step for step as the op is defined, so that a box at the limit is judged alike.
__attribute__((flatten)) bool overlapsAny(const Box& box, const BoxColumns& others, float limit) {
  for (int64_t index = 0; index < others.count; index += kLanes) {
    const int64_t count = lesser(kLanes, others.count - index);
    Floats shared = splat(1);
    MIR_UNROLL for (int axis = 0; axis < 2; ++axis) {
      const Floats high =
          smaller(loadSome(others.high[axis] + index, count), splat(box.high[axis]));
      const Floats low = larger(loadSome(others.low[axis] + index, count), splat(box.low[axis]));
      shared *= larger(Floats{}, high - low);
    }
    const Ints meets = shared > 0;
    if (limit >= 0 && allLanes(~meets)) continue;
    const Floats whole = box.area + loadSome(others.area + index, count) - shared;
    const Floats overlap = meets ? shared / whole : Floats{};
    if (!allLanes(~((overlap > limit) & firstLanes(count)))) return true;
  }
  return false;
}

}  // namespace
}  // namespace mir::cpu
