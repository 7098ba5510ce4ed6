#pragma once

#include <cstddef>
#include <cstdint>

#include "instruction_sets/packed_loops.h"
#include "mir/element_type.h"

/// The innermost part of a matrix product, c = a @ b, as the code around it sees it.
namespace mir::cpu {

/// Every microkernel's sums are this wide.
inline constexpr int64_t kSumBytes = 4;
/// A multiple of every microkernel's panel width.
inline constexpr int64_t kChunkColumns = 128;

/// factor * clamp(slope * x + intercept, low, high) + offset, where the clamp is also multiplied by
/// x if it `gates`. That covers ReLU, ReLU6, the hard sigmoid and the hard swish.
struct Activation {
  enum class Kind : uint8_t { None, Clamp, General };

  Kind kind = Kind::None;
  bool gates = false;
  float slope = 1;
  float intercept = -0.0F;  ///< Adding this zero changes nothing, not even a zero's sign.
  float low = -__builtin_inff();
  float high = __builtin_inff();
  float factor = 1;
  float offset = -0.0F;
};

/// What a product does to its float sums before it stores them: the activation of
/// sum * scale + addends.... Null leaves an addend out.
struct Finish {
  float scale = 1;
  const float* addends[2] = {};
  int64_t addendRows[2] = {};  ///< In floats, and 0 for a bias.
  Activation activation = {};
};

/// With few rows, a large b that is not packed is read this many rows at a time, which the
/// prefetchers can follow.
inline constexpr int kStreamedDepth = 8;

/// One call of a microkernel. Pitches count bytes.
///
/// b is a row of panels, each of `panelWidth` columns. A panel has a line for each step of the
/// depth, in which each column has its `depthStep` elements together. A plain row-major matrix is
/// such a b too, whose panels interleave.
struct Block {
  const std::byte* a = nullptr;
  int64_t aPitch = 0;
  const std::byte* b = nullptr;
  int64_t bPitch = 0;  ///< From one step to the next.
  int64_t panelPitch = 0;
  std::byte* c = nullptr;
  int64_t cPitch = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t steps = 0;
  bool accumulate = false;  ///< The sums start from c, not from 0.
  /// If b is packed and probably not in cache, the panel that will be read after its last.
  const std::byte* ahead = nullptr;
  const Finish* finish = nullptr;  ///< Null leaves the raw sums.
  /// For integers, it may stand in for aPitch: where each row starts, in elements from a.
  const int64_t* rowStarts = nullptr;
  /// For Packing::ByteRuns: 1 or an even number of steps, within which no 16-bit sum overflows.
  int64_t runSteps = 0;
};

/// When and how b becomes panels.
enum class Packing : uint8_t {
  Optional,     ///< It also reads a plain row-major b. Each instruction set has one, for float32.
  Required,     ///< During the run, unless b is constant.
  AheadOfTime,  ///< It pays only if b is constant.
  ByteRuns,     ///< Only by an integer layer; see integers/byte_runs.h.
};

struct Microkernel {
  const char* name;
  /// The elements that it reads, to which the operands are converted, and those that it sums in.
  ElementType left;
  ElementType right;
  ElementType sums;
  /// The sums that it keeps in registers.
  int64_t tileRows;
  int64_t panelWidth;
  /// The elements of the depth that it takes at once: a power of two.
  int64_t depthStep;
  Packing packing;
  bool flushesSubnormals;
  /// Null if every CPU of its instruction set has the instructions that it uses.
  bool (*isAvailable)();

  void (*multiply)(const Block& block);

  // These two are set only for Packing::Optional.

  /// For a few rows and a transposed b, whose columns lie bPitch apart. It never accumulates.
  void (*multiplyByDots)(const Block& block);
  /// Copies a row-major b of the type `right` into panels.
  void (*packRowMajor)(std::byte* panels, const std::byte* b, int64_t bPitch, int64_t depth,
                       int64_t columns);

  /// Set only if it multiplies bytes.
  void (*multiplyRounded)(const RoundedBlock& block);
};

}  // namespace mir::cpu
