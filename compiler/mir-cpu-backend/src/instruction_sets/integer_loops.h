#pragma once

#include <cstddef>
#include <cstdint>

/// The inner loops of the integer layers, around their microkernels. They take bytes as unsigned: a
/// signed one has its top bit flipped first, which adds 128 to it and to its zero point.
namespace mir::cpu {

inline constexpr uint8_t kSignBit = 0x80;

/// How far above its start a window of activations reaches. See integers/byte_runs.h.
inline constexpr int kWindowWidth = 127;

/// How far one element of a row lies outside its window.
struct Excess {
  int32_t line;       ///< The offset, in a panel, of the line with its weights.
  uint32_t selector;  ///< A 1 in the byte of each word that they have there.
  int16_t amount[2];  ///< Twice the same.
};

/// Adds each row's excesses times their weights to its sums.
struct ExcessBlock {
  const Excess* excesses;
  const int32_t* firstOfRow;  ///< With one more for the end.
  const std::byte* panels;
  int64_t panelPitch;
  int32_t* sums;
  int64_t sumPitch;
  int64_t rows;
  int64_t columns;  ///< Rounded up to whole panels.
};

/// sums[r][c] = the sum over t of input[rowStarts[r] + tapStarts[t] + c] * (weights[t][c] -
/// zeros[c]). Every array has room for `kDepthwiseColumns` past its last column.
struct DepthwiseBlock {
  const int16_t* input;
  const int64_t* rowStarts;
  const int64_t* tapStarts;
  int64_t taps;
  const uint8_t* weights;
  int64_t weightPitch;
  const uint8_t* weightZeros;
  int16_t* scratch;  ///< For (taps + 1) * kDepthwiseColumns.
  int32_t* sums;
  int64_t sumPitch;
  int64_t rows;
  int64_t columns;
};
inline constexpr int64_t kDepthwiseColumns = 32;

/// How floats become bytes: round(clamp(x * factor, low, high)) + zeroPoint, and then ^ flip.
struct Requantization {
  float factor = 1;
  float low = 0;
  float high = 0;
  int32_t zeroPoint = 0;
  uint8_t flip = 0;
};

/// The end of an integer layer. Null leaves a part out.
///
///   exact = sums - rowZeros * columnSums - rowSums * columnZeros + integerBias
///   real  = float(exact) * (rowFactors * factors) + addends...
///
/// Bytes are stored only if the row factors are all the same, and so are the rows of each addend.
struct IntegerFinish {
  enum class Stores : uint8_t { Exact, Real, Bytes };

  const int32_t* sums = nullptr;
  int64_t sumPitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;

  const int32_t* rowZeros = nullptr;
  const int32_t* columnSums = nullptr;
  const int32_t* rowSums = nullptr;
  const int32_t* columnZeros = nullptr;
  const int32_t* integerBias = nullptr;

  const float* rowFactors = nullptr;
  const float* factors = nullptr;
  const float* addends[2] = {};
  int64_t addendPitches[2] = {};

  Stores stores = Stores::Exact;
  bool clampsReal = false;  ///< To the bounds of `requantization`.
  Requantization requantization = {};
  std::byte* result = nullptr;
  int64_t resultPitch = 0;  ///< In elements, as all the pitches.
};

/// The requantised sum of (byte - zeroPoint) * scale over two rows, whose signs are alike.
struct ByteSum {
  bool isSigned;
  int32_t zeroPoints[2];
  float scales[2];
  Requantization requantization;  ///< Its factor is in the scales.
};

struct IntegerLoops {
  /// `to` may be `from`.
  void (*flipSigns)(uint8_t* to, const uint8_t* from, int64_t count);
  void (*widen)(int16_t* to, const uint8_t* from, int64_t count, int zeroPoint);
  int32_t (*sum)(const uint8_t* bytes, int64_t count);

  /// to = clamp(from - start, 0, kWindowWidth), with a bit of `outside` for each byte that this
  /// clamps. Both have room for a vector more.
  void (*clampToWindow)(uint8_t* to, uint8_t* outside, const uint8_t* from, int64_t count,
                        int start);
  /// Whether, in each 16-bit sum of these lines of a panel, the positive weights add up to at most
  /// `limit`, and so do the negative ones.
  bool (*runFits)(const std::byte* lines, int64_t steps, int limit);
  void (*addExcesses)(const ExcessBlock& block);

  void (*convolveDepthwise)(const DepthwiseBlock& block);
  void (*finish)(const IntegerFinish& finish);
  /// Divides by the scale, as Quantize does to the bit, and so has no use for the factor.
  void (*quantize)(uint8_t* to, const float* from, int64_t count, float scale,
                   const Requantization& requantization);
  void (*addBytes)(uint8_t* to, const uint8_t* a, const uint8_t* b, int64_t count,
                   const ByteSum& sum);
};

}  // namespace mir::cpu
