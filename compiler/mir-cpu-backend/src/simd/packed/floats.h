#pragma once

// Packed weights against an input that stays in float32.

#include "simd/packed/fields.h"

namespace mir::cpu {
namespace {

// Calls `visit(position in the step, vector, numbers)`.
template <int kBits>
MIR_INLINE void forEachNumber(const uint8_t* step, auto visit) {
  MIR_UNROLL for (int position = 0; position < kPackedStep; ++position) {
    MIR_UNROLL for (int vector = 0; vector < kPackedVectors; ++vector) {
      const Bits numbers = fieldOf<kBits>(step, vector) >> (8 * position) & ((1U << kBits) - 1);
      visit(position, vector, floatsOf(reinterpret_cast<Ints>(numbers)));
    }
  }
}

template <int kBits>
__attribute__((flatten)) void multiplyFloatRowBy(float* sums, const float* row,
                                                 const PackedPanel& panel) {
  const uint8_t* step = panel.numbers;
  for (int v = 0; v < kPackedVectors; ++v) store(sums + v * kLanes, Floats{});
  for (int64_t block = 0; block < panel.blocks; ++block) {
    Floats zeros[kPackedVectors];
    MIR_UNROLL for (int v = 0; v < kPackedVectors; ++v) zeros[v] = zerosOf(panel, block, v);
    Floats ofBlock[kPackedVectors] = {};
    for (int64_t i = 0; i < panel.stepsPerBlock; ++i) {
      prefetchSteps<kBits>(step);
      forEachNumber<kBits>(step, [&](int position, int v, Floats numbers) {
        ofBlock[v] = multiplyAdd(numbers - zeros[v], loadSplat(row + position), ofBlock[v]);
      });
      step += kPackedStepBytes<kBits>;
      row += kPackedStep;
    }
    MIR_UNROLL for (int v = 0; v < kPackedVectors; ++v) {
      float* to = sums + v * kLanes;
      store(to, multiplyAdd(ofBlock[v], scalesOf(panel, block, v), load(to)));
    }
  }
}

void multiplyFloatRow(float* sums, const float* row, const PackedPanel& panel) {
  withBits(panel.bits, [&]<int kBits>() { multiplyFloatRowBy<kBits>(sums, row, panel); });
}

template <int kBits>
__attribute__((flatten)) void unpackFloatsOf(float* to, const PackedPanel& panel, int64_t step,
                                             int64_t end) {
  for (int64_t block = step / panel.stepsPerBlock; step < end; ++block) {
    Floats zeros[kPackedVectors];
    Floats scales[kPackedVectors];
    MIR_UNROLL for (int v = 0; v < kPackedVectors; ++v) {
      zeros[v] = zerosOf(panel, block, v);
      scales[v] = scalesOf(panel, block, v);
    }
    for (const int64_t last = lesser(end, (block + 1) * panel.stepsPerBlock); step < last; ++step) {
      const uint8_t* numbersOfStep = panel.numbers + step * kPackedStepBytes<kBits>;
      forEachNumber<kBits>(numbersOfStep, [&](int position, int v, Floats numbers) {
        store(to + position * kPackedColumns + v * kLanes, (numbers - zeros[v]) * scales[v]);
      });
      to += kPackedStep * kPackedColumns;
    }
  }
}

void unpackFloats(float* to, const PackedPanel& panel, int64_t firstStep, int64_t steps) {
  withBits(panel.bits,
           [&]<int kBits>() { unpackFloatsOf<kBits>(to, panel, firstStep, firstStep + steps); });
}

}  // namespace
}  // namespace mir::cpu
