#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "instruction_sets/integer_loops.h"
#include "instruction_sets/microkernel.h"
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
  void (*input)(float* to, int64_t pitch, const float* const* pixels, int64_t channels);
  /// Stores each line of the tile as the c of a block. Returns whether all the sums are finite.
  bool (*output)(const Block* lines, int64_t lineCount, const float* from, int64_t pitch);
};

/// Some of an attention's keys or values, as rows of floats, and the rows to prefetch meanwhile.
struct KeyChunk {
  const float* data;
  int64_t pitch;
  int64_t count;
  int64_t width;
  const std::byte* ahead = nullptr;
  int64_t aheadPitch = 0;  ///< This and the next count bytes.
  int64_t aheadBytes = 0;
};

/// The inner loops, as compiled for one kind of CPU.
struct InstructionSet {
  const char* name;
  int64_t lanes;
  /// The most preferred first. A product takes the first that suits its operands and the CPU.
  std::span<const Microkernel> microkernels;

  /// to[i * toRow + j] = from[j * fromRow + i], for any elements of 32 bits.
  void (*transpose)(void* to, int64_t toRow, const void* from, int64_t fromRow, int64_t rows,
                    int64_t columns);

  /// On floats and on int32, where a bool is 0 or 1. Null if there is no vector form.
  MapFunction (*floatFunction)(Function function);
  MapFunction (*integerFunction)(Function function);
  /// Quantize to a type that has a lane, and Dequantize. The integers are int32, but the zero point
  /// is a float.
  MapFunction (*quantize)(ElementType to);
  MapFunction dequantize;
  /// The Max of u8 and of i8, whose column strides are all 1.
  MapFunction largerBytes[2];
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
  /// scores = scale * queries @ transpose(keys), and sums += weights @ values, for a few rows.
  void (*scoreKeys)(const Plane& scores, const Plane& queries, int64_t rows, float scale,
                    const KeyChunk& keys);
  void (*addValues)(const Plane& sums, const Plane& weights, int64_t rows, const KeyChunk& values);
  /// For tiles of 2 and of 4.
  WinogradTransforms winograd[2];
  IntegerLoops integers;
  PackedLoops packed;
};

const InstructionSet& portableInstructionSet();
#ifdef __x86_64__
const InstructionSet& avx2InstructionSet();
const InstructionSet& avx512InstructionSet();
#endif

}  // namespace mir::cpu
