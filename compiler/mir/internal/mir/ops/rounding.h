#pragma once

#include <span>
#include <variant>
#include <vector>

#include "mir/graph.h"
#include "mir/ir/functions.h"

/// The ways in which a sound backend's floats may differ from the interpreter's. Each op names one,
/// for itself without its epilogue, and mir-testing turns that into a tolerance.
namespace mir::rounding {

/// Every backend gives the same bits.
struct Exact {};

/// The exact result is rounded once, or not at all if the op is fused with the next.
struct Arithmetic {};

/// Likewise, where the exact result is the operand.
struct Conversion {};

/// A value that lies close to the middle of two steps may be quantised to either.
struct Quantization {};

/// A function that each backend approximates in a way of its own.
struct Approximation {
  Accuracy accuracy;
};

/// Each result combines this many terms, in any order. Its error is relative to what the op gives
/// for the operands' magnitudes.
struct Sum {
  int64_t terms;
};

/// Each result is a dot product along these axes of the first two operands.
struct DotProduct {
  int64_t leftAxis;
  int64_t rightAxis;
};

/// Dot products over patches, which an algorithm may mix with their neighbours.
struct Convolution {
  int64_t groups;
};

/// Exponentials divided by the sum of this many of them, or the logarithm of that.
struct Softmax {
  int64_t terms;
  bool isLogarithm;
};

/// The result is nearly right, to a sum of this many terms, for a first operand that is nearly the
/// one given.
struct BackwardStable {
  int64_t terms;
};

/// Whatever the ops of `addUnfused` do.
struct AsUnfused {};

}  // namespace mir::rounding

namespace mir {

using Rounding = std::variant<rounding::Exact, rounding::Arithmetic, rounding::Conversion,
                              rounding::Approximation, rounding::Sum, rounding::DotProduct,
                              rounding::Convolution, rounding::Softmax, rounding::BackwardStable,
                              rounding::Quantization, rounding::AsUnfused>;

/// For an op without symbols, on operands of these shapes.
Rounding roundingOf(const Op& op, std::span<const Extents> operands);

/// Whether `addUnfused` makes several operations of it.
bool isFused(const Op& op);
/// Adds the op as simpler ones: without its formula, and then one for each of its functions.
Value addUnfused(Graph& graph, Op op, std::vector<Value> operands);

}  // namespace mir
