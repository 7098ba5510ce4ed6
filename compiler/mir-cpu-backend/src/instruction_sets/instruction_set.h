#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "instruction_sets/integer_loops.h"
#include "instruction_sets/microkernel.h"
#include "instruction_sets/window_loops.h"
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

/// Copies of elements of one width, for each stride from 2 up. The two sides must not overlap.
struct Interleaving {
  static constexpr int64_t kMostStride = 4;

  /// The input's columns have that stride, and the output's are contiguous.
  MapFunction pick[kMostStride - 1];
  /// There are that many columns. Each is contiguous in the input, and the output is dense.
  MapFunction interleave[kMostStride - 1];
};

struct RowNorm {
  float epsilon;
  bool centered;
  const float* weight;  ///< Either may be null.
  const float* bias;
};

/// `count` planes, each of which lies `stride` elements after the one before.
struct Terms {
  Plane first;
  int64_t stride;
  int64_t count;
  bool accumulate = false;  ///< What the output holds is a further term.
};

struct Box {
  float low[2];
  float high[2];
  float area;
};

/// Boxes, with an array for each field.
struct BoxColumns {
  const float* low[2];
  const float* high[2];
  const float* area;
  int64_t count;
};

struct Complex {
  float real;
  float imaginary;
};

/// One factor of an FFT. Its signals are [length, real and imaginary, lanes].
struct FourierPass {
  const Complex* roots;  ///< The powers of the first root of unity.
  int64_t length;
  int64_t radix;
  int64_t stride;  ///< The product of the earlier passes' radices.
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
  /// For elements of so many bytes. Null if there is no vector form.
  const Interleaving* (*interleaving)(int64_t width);

  /// On floats and on int32, where a bool is 0 or 1. Null if there is no vector form.
  MapFunction (*floatFunction)(Function function);
  MapFunction (*integerFunction)(Function function);
  /// Quantize to a type that has a lane, and Dequantize. The integers are int32, but the zero point
  /// is a float.
  MapFunction (*quantize)(ElementType to);
  MapFunction dequantize;
  /// Of two u8 or two i8, whose column strides are all 1. Null if there is no vector form.
  MapFunction (*byteFunction)(Function function, bool isSigned);
  /// Between the stored types, as C++ converts them; null if there is no vector form.
  MapFunction (*conversion)(ElementType from, ElementType to);

  /// out = exp(x - max(x)) for each of `rows` rows, which lie `pitch` apart, with each row's sum
  /// and, unless `largest` is null, its maximum.
  void (*exponentiate)(float* out, const float* x, int64_t rows, int64_t pitch, int64_t count,
                       float* sums, float* largest);
  void (*normalise)(float* out, const float* x, int64_t count, const RowNorm& norm);
  /// The Add, Min or Max of at least one element.
  float (*reduce)(Function function, const float* x, int64_t count);
  /// The same for each row of a plane, whose column stride is 1.
  void (*reduceRows)(Function function, float* out, const Plane& x, int64_t rows, int64_t count);
  /// The Add, Min or Max of the terms, element by element. All column strides are 1.
  void (*combine)(Function function, const Plane& out, const Terms& terms, int64_t rows,
                  int64_t columns);
  /// out[i] = the sum over t of x[offsets[t] + i] * weights[t]
  void (*weightedSum)(float* out, const float* x, const int64_t* offsets, const float* weights,
                      int64_t terms, int64_t length);
  /// The first position of an element that is larger than `limit`, or else `count`. For this and
  /// the next, NaN is the largest.
  int64_t (*findLarger)(const float* x, int64_t count, float limit);
  /// For each column, the first of the rows where it is largest.
  void (*findLargestRows)(int32_t* rowOfEach, const float* x, int64_t pitch, int32_t rows,
                          int64_t columns);
  /// Whether its intersection over union with any of the others is above `limit`.
  bool (*overlapsAny)(const Box& box, const BoxColumns& others, float limit);
  void (*fourierPass)(float* to, const float* from, const FourierPass& pass);
  void (*multiplySignals)(float* signals, const Complex* factors, int64_t length);
  /// scores = scale * queries @ transpose(keys), and sums += weights @ values, for a few rows.
  void (*scoreKeys)(const Plane& scores, const Plane& queries, int64_t rows, float scale,
                    const KeyChunk& keys);
  void (*addValues)(const Plane& sums, const Plane& weights, int64_t rows, const KeyChunk& values);
  WindowLoops windows;
  IntegerLoops integers;
  PackedLoops packed;
};

const InstructionSet& portableInstructionSet();
#ifdef __x86_64__
const InstructionSet& avx2InstructionSet();
const InstructionSet& avx512InstructionSet();
#endif

}  // namespace mir::cpu
