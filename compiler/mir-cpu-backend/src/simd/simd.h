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

/// What a product does to its sums before it stores them: relu(scale * sum + addends...).
struct Finish {
  float scale = 1;
  const float* addends[2] = {};
  int64_t addendRows[2] = {};  ///< 0 for a bias.
  bool relu = false;
};

/// With few rows, a large plain b is read this many rows at a time, which the prefetchers can
/// follow.
inline constexpr int kStreamedDepth = 8;

/// c = a @ b, on 32-bit words that are floats or, for integers, pairs of int16 along the depth.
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
  bool accumulate = false;         ///< The sums start from c, not from 0.
  bool prefetch = false;           ///< b is packed, and probably not in cache.
  const Finish* finish = nullptr;  ///< Null leaves the raw sums.
};

struct RowNorm {
  float epsilon;
  bool centered;
  const float* weight;  ///< Either may be null.
  const float* bias;
};

struct Simd {
  const char* name;
  int64_t panelWidth;
  int64_t tileRows;

  void (*multiply)(const Block& block);
  void (*multiplyPairs)(const Block& block);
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
  /// Between the stored types, as C++ converts them; null if there is no vector form.
  MapFunction (*conversion)(ElementType from, ElementType to);

  /// out = exp(x - max(x)). Returns the sum, and the maximum through `largest`.
  float (*exponentiate)(float* out, const float* x, int64_t count, float* largest);
  void (*normalise)(float* out, const float* x, int64_t count, const RowNorm& norm);
  /// The Add, Min or Max of at least one element.
  float (*reduce)(Function function, const float* x, int64_t count);
  /// out[c] = the sum over t of inputs[t][c] * weights[t * channels + c]
  void (*weightedSum)(float* out, const float* const* inputs, const float* weights, int64_t taps,
                      int64_t channels);
};

const Simd& portableSimd();
#ifdef __x86_64__
const Simd& avx2Simd();
const Simd& avx512Simd();
#endif

}  // namespace mir::cpu
