#pragma once

#include <cstdint>

/// The inner loops of a PackedProduct.
namespace mir::cpu {

/// A panel has this many vectors of columns.
inline constexpr int kPackedVectors = 4;
/// A step has this many positions of the depth, one in each byte of a lane.
inline constexpr int kPackedStep = 4;

/// One panel of weights. Each step of its numbers is `bits / 2` vectors, and the fields of a byte
/// belong to successive vectors of columns. Each block has a row of scales, and one of zero points.
struct PackedPanel {
  const uint8_t* numbers;
  const float* scales;
  /// At most one of these two is set. Without either, all are `commonZero`.
  const uint8_t* byteZeros;
  const float* floatZeros;
  float commonZero;
  int64_t bits;
  int64_t blocks;
  int64_t stepsPerBlock;
};

/// Elements of the input that share a scale. They lie within one block of the weights.
struct RoundedRun {
  static constexpr int kLongest = 32;

  int8_t values[kLongest];
  float scale;
  float sum;  ///< Of the values.
};

/// The runs of this many rows take turns in memory.
inline constexpr int kRoundedTileRows = 6;
/// Up to this many rows each go straight to the packed numbers. More share them, unpacked.
inline constexpr int kFewPackedRows = 3;

/// sums = rounded rows @ one panel. Both have room for whole tiles of rows.
struct RoundedBlock {
  const RoundedRun* runs;
  int64_t rows;
  int64_t runsPerBlock;
  PackedPanel panel;
  float* sums;
  int64_t sumPitch;
};

struct PackedLoops {
  /// Writes every `kRoundedTileRows`-th of `to`. A run that isn't finite gets a scale of NaN.
  void (*roundRow)(RoundedRun* to, const float* row, int64_t runs, int64_t runLength);
  /// The row has whole blocks.
  void (*multiplyRow)(float* sums, const float* row, const PackedPanel& panel);
  /// Writes some steps of the weights as a row-major matrix.
  void (*unpack)(float* to, const PackedPanel& panel, int64_t firstStep, int64_t steps);
};

}  // namespace mir::cpu
