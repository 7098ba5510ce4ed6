#pragma once

#include <cstddef>
#include <cstdint>

#include "mir/formula.h"

/// The boundary between the backend and its vectorised inner loops. Everything behind it is
/// compiled once for each instruction set, and must call no inline function that other code could
/// share.
namespace mir::cpu {

/// Two dimensions of an array. Strides count elements.
struct Plane {
  std::byte* data = nullptr;
  int64_t row = 0;
  int64_t column = 0;
};

/// out = f(in...), element by element. Unless it says otherwise, out's column stride must be 1 and
/// those of the arguments 1 or 0. out may be one of the arguments.
using MapFunction = void (*)(const Plane& out, const Plane* in, int64_t rows, int64_t columns);

/// What a product does to its sums before it stores them:
/// relu(float(sum - offsets) * (scale * factors) + addends...). Null leaves a part out.
struct Finish {
  const int32_t* offsets = nullptr;  ///< One for each column.
  bool keepsIntegers = false;        ///< Integer sums are stored after their offsets.
  float scale = 1;
  const float* factors = nullptr;  ///< One for each column, of integer sums only.
  const float* addends[2] = {};
  int64_t addendRows[2] = {};  ///< 0 for a bias.
  bool relu = false;
};

/// What each 32-bit word of a product's right operand holds. Its parts run along the depth.
enum class Words : uint8_t {
  Floats,
  WidenedPairs,  ///< Two bfloat16, which meet two floats of the left operand.
  BrainPairs,    ///< Two bfloat16 on both sides.
  ShortPairs,    ///< Two int16 on both sides.
  ByteQuads,     ///< Four int8, which meet four uint8.
  ByteRuns,      ///< The same, summed in 16 bits as a PanelRuns allows.
};
inline constexpr int kWordKinds = 6;

/// A weight that was taken out of its panel, and is multiplied alone.
struct Outlier {
  int32_t k;
  int16_t column;
  int16_t weight;
};

/// Within each run of this many words, no 16-bit sum of one panel's products can overflow.
struct PanelRuns {
  int64_t words;
  const Outlier* outliers;
  int64_t outlierCount;
};

/// With few rows, a large plain b is read this many rows at a time, which the prefetchers can
/// follow.
inline constexpr int kStreamedDepth = 8;

/// c = a @ b, on 32-bit words, which the depth and the strides count.
/// Column j of b's row k is at b[j / panelWidth * bPanel + k * bRow + j % panelWidth], which
/// describes a packed b and a plain row-major one alike.
struct Block {
  const float* a = nullptr;
  int64_t aRow = 0;
  const float* b = nullptr;
  int64_t bRow = 0;
  int64_t bPanel = 0;
  float* c = nullptr;
  int64_t cRow = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  bool accumulate = false;  ///< The sums start from c, not from 0.
  /// If b is packed and probably not in cache, the panel that will be read after its last.
  const float* ahead = nullptr;
  const Finish* finish = nullptr;   ///< Null leaves the raw sums.
  const PanelRuns* runs = nullptr;  ///< For ByteRuns, one for each panel.
};

struct RowNorm {
  float epsilon;
  bool centered;
  const float* weight;  ///< Either may be null.
  const float* bias;
};

/// With tiles of 4, Winograd's points are 0, plus and minus each of these, and infinity. They lose
/// far less than the usual 1 and 2, and their powers are exact in float32.
inline constexpr float kWinogradNear = 0.625F;
inline constexpr float kWinogradFar = 1.5F;

/// For one tile. The points' rows of channels lie `pitch` apart.
struct WinogradTransforms {
  /// `pixels` is the tile's input, row by row.
  void (*spread)(float* to, int64_t pitch, const float* const* pixels, int64_t channels);
  /// Stores each line of the tile as the c of a block. Returns whether all the sums are finite.
  bool (*collect)(const Block* lines, int64_t lineCount, const float* from, int64_t pitch);
};

struct Simd {
  const char* name;
  int64_t lanes;
  int64_t panelWidth;
  int64_t tileRows;

  /// For each kind of Words; null if the CPU lacks the instruction. Only Floats takes a plain b.
  void (*multiply[kWordKinds])(const Block& block);
  /// For a few rows and a transposed b, whose column j starts at b[j * bRow]. It never accumulates.
  void (*multiplyByDots)(const Block& block);
  /// Copies a row-major b into panels, each `depth` rows of panelWidth.
  void (*packPanels)(float* packed, const float* b, int64_t bRow, int64_t depth, int64_t columns);
  /// to[i * toRow + j] = from[j * fromRow + i]
  void (*transpose)(float* to, int64_t toRow, const float* from, int64_t fromRow, int64_t rows,
                    int64_t columns);

  /// On floats and on int32, where a bool is 0 or 1. Null if there is no vector form.
  MapFunction (*floatFunction)(Function function);
  MapFunction (*integerFunction)(Function function);
  /// (x, scale, zero point) to the int32 of round(x / scale) + zero point, clamped to uint8 and to
  /// int8. NaN gives 0.
  MapFunction quantise[2];
  /// Between the stored types, as C++ converts them; null if there is no vector form.
  MapFunction (*conversion)(ElementType from, ElementType to);

  /// out = exp(x - max(x)) for each of `rows` rows, which lie `pitch` apart, with each row's sum
  /// and, unless `largest` is null, its maximum.
  void (*exponentiate)(float* out, const float* x, int64_t rows, int64_t pitch, int64_t count,
                       float* sums, float* largest);
  void (*normalise)(float* out, const float* x, int64_t count, const RowNorm& norm);
  /// The Add, Min or Max of at least one element.
  float (*reduce)(Function function, const float* x, int64_t count);
  /// out[c] = the sum over t of inputs[t][c] * weights[t * channels + c]
  void (*weightedSum)(float* out, const float* const* inputs, const float* weights, int64_t taps,
                      int64_t channels);
  /// For tiles of 2 and of 4.
  WinogradTransforms winograd[2];
};

const Simd& portableSimd();
#ifdef __x86_64__
const Simd& avx2Simd();
const Simd& avx512Simd();
#endif

}  // namespace mir::cpu
