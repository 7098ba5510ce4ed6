#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "mir/plan.h"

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

/// The extent, in memory, of the axis along which the caches grow.
inline constexpr std::string_view kCapacitySymbol = "(capacity)";

/// A Plan with what only the runtime needs. Every Plan is one.
struct MemoryPlan : Plan {
  std::vector<Buffer> buffers;
  size_t slotCount = 0;
  /// Where each value of the graph lies, from the step that writes it to the last that reads it.
  std::unordered_map<const Output*, View> views;

  /// Whether it has dynamic steps or containers, so that shapes are bound stage by stage.
  bool isStaged = false;
  /// For each output of the graph, the buffer that holds it.
  std::vector<size_t> outputBuffers;

  /// A symbol of the plan's own, which stands for a long sum and is bound when its stage is.
  struct Abbreviation {
    Dim symbol;
    Dim value;
    size_t stage;
  };
  std::vector<Abbreviation> abbreviations;

  /// The Ties, by position among the graph's inputs and outputs.
  struct Cache {
    size_t input;
    size_t output;
    int64_t axis;
  };
  std::vector<Cache> caches;

  /// The constants, in the forms in which kernels read them. See `packedWeights`.
  struct PackedWeights {
    struct Entry {
      Tensor source;  ///< Keeps its address from being used again.
      std::shared_ptr<const std::byte> packed;
    };
    std::mutex mutex;
    std::map<std::pair<const std::byte*, std::string>, Entry> byElementsAndLayout;
  };
  std::shared_ptr<PackedWeights> packedWeights = std::make_shared<PackedWeights>();
};

inline const MemoryPlan& memoryOf(const Plan& plan) { return static_cast<const MemoryPlan&>(plan); }

/// What the backend's lowering chose for the step, or null. A copy has its origin only for a name.
inline const BackendAlgorithm* algorithmOf(const Step& step) {
  return step.kind == "Copy" ? nullptr : step.origin->algorithm();
}

MemoryPlan makePlan(const Graph& graph, const LayoutPolicy& policy, std::span<const Tie> ties = {});

}  // namespace mir
