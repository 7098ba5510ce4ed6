#pragma once

#include <optional>
#include <string>
#include <vector>

#include "mir/graph.h"

namespace mir {

/// Where a value lies in a buffer. The offset and strides count elements, and a stride may be zero
/// or negative.
struct View {
  size_t buffer = 0;  ///< Views with different numbers never overlap while both are in use.
  Type type;
  Dim offset;
  std::vector<Dim> strides;

  /// The axes from outermost to innermost in memory.
  Axes order() const;
  /// Whether the elements are provably contiguous when the axes are walked in `order`.
  bool isDense(const Axes& order) const;
};

/// One kernel launch. The planner leaves kernels little to interpret:
/// - Apply, Cast, Concat and every copy are Elementwise, and no view op remains;
/// - a FullyConnected has no permutations, because they are in its views;
/// - whatever broadcasts (elementwise and epilogue operands, batch axes, Gather's indices) already
///   has the full shape, with zero strides.
struct Step {
  std::string kind;  ///< The name of the graph's op, or "Copy". Each attention is "Attention".
  Op op;
  std::vector<View> operands;
  std::vector<View> results;
  const Operation* origin = nullptr;  ///< In the graph as the backend has lowered it.
};

/// What a backend tells the planner about the layouts that its kernels want.
class LayoutPolicy {
 public:
  virtual ~LayoutPolicy() = default;

  /// The axis order of a dense copy to read in place of `view`, or nothing if `view` will do.
  /// The view is of the graph's operand: not yet permuted by the op, nor broadcast.
  virtual std::optional<Axes> operandOrder(const Operation& /*operation*/, size_t /*operand*/,
                                           const View& /*view*/) const {
    return std::nullopt;
  }

  /// The axis order in which the first result is written. `suggested` would save later copies.
  virtual Axes resultOrder(const Operation& /*operation*/, Axes suggested) const {
    return suggested;
  }
};

/// The work of one run, for any values of the symbols. It points into its graph.
class Plan {
 public:
  std::vector<Step> steps;

  /// The elements behind `view`, if they are known before any run.
  const Tensor* constantBehind(const View& view) const;
  /// The memory that a run needs for what its steps pass on, without kernels' workspace.
  Dim arenaBytes() const;

 private:
  friend struct MemoryPlan;
  Plan() = default;
  Plan(const Plan&) = default;
  Plan(Plan&&) = default;
  Plan& operator=(const Plan&) = default;
  Plan& operator=(Plan&&) = default;
};

/// An output that is an input with more appended, such as a decoder's `present` and `past`. The
/// two share the input's buffer, which has room to grow.
struct Tie {
  std::string output;
  std::string input;
};

}  // namespace mir
