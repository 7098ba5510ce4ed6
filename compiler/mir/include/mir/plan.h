#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "mir/graph.h"

namespace mir {

/// Memory that steps read and write.
struct Buffer {
  enum class Kind : uint8_t {
    Input,     ///< The caller's input `index`.
    Output,    ///< The caller's output `index`.
    Constant,  ///< The elements of `source`, a Constant.
    Table,     ///< The elements of `source`, an Iota or Dims, written when a shape is bound.
    Scratch,   ///< Lives in slot `index` of the arena, which buffers with other lifetimes share.
    Held,      ///< A result of a dynamic op, which gets its memory when its shape is known.
  };

  Kind kind = Kind::Scratch;
  size_t index = 0;
  Dim bytes;
  const Operation* source = nullptr;
  size_t stage = 0;  ///< The number of dynamic steps that run before it is first used.
};

/// Where a value lies in a buffer. The offset and strides count elements, and a stride may be zero
/// or negative.
struct View {
  size_t buffer = 0;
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
  std::string kind;  ///< The name of the graph's op, or "Copy".
  Op op;
  std::vector<View> operands;
  std::vector<View> results;
  const Operation* origin = nullptr;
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

/// The work and memory of one run, for any values of the symbols. It points into its graph.
struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  size_t slotCount = 0;
  /// Where each value of the graph lies, from the step that writes it to the last that reads it.
  std::unordered_map<const Output*, View> views;

  /// Whether it has dynamic steps or containers, so that shapes are bound stage by stage.
  bool isStaged = false;
  /// For each output of the graph, the buffer that holds it.
  std::vector<size_t> outputBuffers;

  /// The Ties, by position among the graph's inputs and outputs.
  struct Cache {
    size_t input;
    size_t output;
    int64_t axis;
  };
  std::vector<Cache> caches;

  /// The elements behind `view`, if they are known before any run.
  const Tensor* constantBehind(const View& view) const;
  /// The size of the arena's slots together, without kernels' workspace.
  Dim arenaBytes() const;
};

/// An output that is an input with more appended, such as a decoder's `present` and `past`. The
/// two share the input's buffer, whose growing axis has room for `kCapacitySymbol` elements.
struct Tie {
  std::string output;
  std::string input;
};
inline constexpr std::string_view kCapacitySymbol = "(capacity)";

Plan makePlan(const Graph& graph, const LayoutPolicy& policy, std::span<const Tie> ties = {});

}  // namespace mir
