#pragma once

#include <concepts>

#include "mir/ops/cost.h"
#include "mir/ops/rounding.h"
#include "mir/ops/traits.h"
#include "ops/type_checker.h"

namespace mir {

/// All that the compiler knows about the op T, beyond its attributes. Each op specialises it in its
/// family's file, and facts.cpp doesn't compile until it has all of these:
///
///   kKind               An OpKind.
///   type(op, checker)   The result's Type, or a vector of several. It must check everything that a
///                       kernel relies on, because ops also come from files.
///   cost(op, sizes)     A Cost, without that of its epilogue.
///   rounding(op, in)    One of the alternatives of Rounding, given the operands' shapes.
///
/// Some ops need more:
///
///   If it is a kernel            kLayout, a ResultLayout.
///   If it holds a Formula        kFirstExtraOperand, rawElement(first), and kEpilogue: a pointer
///   to
///                                that member, or nullptr if the formula is not an epilogue.
///   If it rounds AsUnfused       unfuse(op, graph, operands), which adds it as simpler ops.
///
/// An elementwise op also gives formula(op, operand types), through which it is fused and run.
template <class T>
struct Facts {};

using Shapes = std::span<const Extents>;

/// A base for ops that copy or choose elements, and do no arithmetic on them.
struct MovesElements {
  static Cost cost(const auto& /*op*/, const OpSizes& /*sizes*/) {
    return {.flops = 0, .stepsPerResult = 1};
  }
  static rounding::Exact rounding(const auto& /*op*/, Shapes /*in*/) { return {}; }
};

inline Rounding roundingOfReduction(ops::Reduction kind, int64_t terms) {
  if (kind == ops::Reduction::Min || kind == ops::Reduction::Max) return rounding::Exact{};
  return rounding::Sum{terms};
}

/// For an op that defines exactly one.
inline const Dim& onlySymbolOf(const Shape& defines) {
  checkCount("defined symbols", defines.size(), 1);
  return defines[0];
}

/// The flops of a formula, for each element.
double flopsOf(const Formula& formula);

/// Adds an operation for each of the formula's functions.
Value spellOut(Graph& graph, const Formula& formula, std::span<const Value> operands);

}  // namespace mir
