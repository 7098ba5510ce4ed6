#pragma once

// The transforms of Winograd's convolution, for tiles of 2 or 4 results a side. Vectors run along
// the channels. Opposite points share their even and odd parts.

#include "simd/microkernels/sums.h"

namespace mir::cpu {
namespace {

constexpr float kNear = kWinogradNear;
constexpr float kFar = kWinogradFar;

MIR_INLINE Floats addScaled(Floats sum, float factor, Floats x) {
  return multiplyAdd(splat(factor), x, sum);
}

MIR_INLINE void evaluateAtPoints(Floats (&y)[4], const Floats (&x)[4]) {
  y[0] = x[2] - x[0];
  y[1] = x[2] + x[1];
  y[2] = x[2] - x[1];
  y[3] = x[3] - x[1];
}

MIR_INLINE void evaluateAtPoints(Floats (&y)[6], const Floats (&x)[6]) {
  const auto atEnd = [](const Floats* from) {
    return addScaled(addScaled(from[4], -(kNear * kNear + kFar * kFar), from[2]),
                     kNear * kNear * kFar * kFar, from[0]);
  };
  const auto atPair = [&](Floats* to, float point, float other) {
    const Floats even = addScaled(x[4], -other * other, x[2]);
    const Floats odd = addScaled(x[3], -other * other, x[1]);
    to[0] = addScaled(even, point, odd);
    to[1] = addScaled(even, -point, odd);
  };
  y[0] = atEnd(x);
  atPair(y + 1, kNear, kFar);
  atPair(y + 3, kFar, kNear);
  y[5] = atEnd(x + 1);
}

MIR_INLINE void interpolate(Floats (&y)[2], const Floats (&x)[4]) {
  y[0] = x[0] + (x[1] + x[2]);
  y[1] = x[3] + (x[1] - x[2]);
}

MIR_INLINE void interpolate(Floats (&y)[4], const Floats (&x)[6]) {
  const Floats nearEven = x[1] + x[2];
  const Floats nearOdd = x[1] - x[2];
  const Floats farEven = x[3] + x[4];
  const Floats farOdd = x[3] - x[4];
  y[0] = x[0] + (nearEven + farEven);
  y[1] = addScaled(kNear * nearOdd, kFar, farOdd);
  y[2] = addScaled(kNear * kNear * nearEven, kFar * kFar, farEven);
  y[3] = addScaled(addScaled(x[5], kNear * kNear * kNear, nearOdd), kFar * kFar * kFar, farOdd);
}

template <int kTile>
__attribute__((flatten)) void transformInputs(float* to, int64_t pitch, const float* const* pixels,
                                              int64_t channels) {
  constexpr int kSide = kTile + 2;
  forEachVector(channels, [&](int64_t channel, int64_t count) {
    Floats columns[kSide][kSide];
    Floats x[kSide];
    for (int j = 0; j < kSide; ++j) {
      MIR_UNROLL for (int i = 0; i < kSide; ++i) {
        x[i] = loadSome(pixels[i * kSide + j] + channel, count);
      }
      evaluateAtPoints(columns[j], x);
    }
    float* next = to + channel;
    for (int i = 0; i < kSide; ++i) {
      Floats y[kSide];
      MIR_UNROLL for (int j = 0; j < kSide; ++j) x[j] = columns[j][i];
      evaluateAtPoints(y, x);
      MIR_UNROLL for (int j = 0; j < kSide; ++j) {
        storeSome(next, y[j], count);
        next = opaque(next + pitch);
      }
    }
  });
}

template <int kTile>
__attribute__((flatten)) bool transformOutputs(const Block* lines, int64_t lineCount,
                                               const float* from, int64_t pitch) {
  constexpr int kSide = kTile + 2;
  // It stays 0 unless a sum is infinite or NaN.
  Floats poison = {};
  forEachVector(lines->columns, [&](int64_t channel, int64_t count) {
    Floats rows[kSide][kTile];
    Floats x[kSide];
    const float* next = from + channel;
    for (int i = 0; i < kSide; ++i) {
      MIR_UNROLL for (int j = 0; j < kSide; ++j) {
        x[j] = loadSome(next, count);
        next = opaque(next + pitch);
      }
      interpolate(rows[i], x);
    }
    Floats columns[kTile][kTile];
    MIR_UNROLL for (int j = 0; j < kTile; ++j) {
      MIR_UNROLL for (int i = 0; i < kSide; ++i) x[i] = rows[i][j];
      interpolate(columns[j], x);
    }
    for (int64_t i = 0; i < lineCount; ++i) {
      Sums<kTile, 1> line;
      Floats total = {};
      line.forEach([&](Floats& sum, int j, int) {
        sum = columns[j][i];
        total += sum;
      });
      poison += total * 0;
      if (lines->rows == kTile) {
        storeSums<ElementType::F32>(line, lines[i], 0, channel, count);
        continue;
      }
      for (int64_t j = 0; j < lines->rows; ++j) {
        Sums<1, 1> one = {{{columns[j][i]}}};
        storeSums<ElementType::F32>(one, lines[i], j, channel, count);
      }
    }
  });
  return allLanes(poison == 0);
}

}  // namespace
}  // namespace mir::cpu
