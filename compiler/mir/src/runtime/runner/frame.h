#pragma once

#include <optional>
#include <vector>

#include "mir/ir/symbol_scopes.h"
#include "runtime/compiled_program.h"
#include "runtime/memory_use.h"
#include "runtime/runner/extent_table.h"

namespace mir {

/// What the runners of one Context share.
struct Executor {
  Device& device;
  /// Null runs unobserved.
  const Observer* observer = nullptr;
  /// Of all their stages.
  size_t arenaBytes = 0;
  MemoryUse memoryUse = {};
};

/// Where one buffer of the plan lies, for one caller.
struct BufferPlace {
  /// Where the steps find it in this run.
  std::byte* address = nullptr;
  /// Whether the runner provides memory for it. For a caller's tensor, that is a place to stage it
  /// on the device, or to keep an output until its shape is known.
  bool isOwned = false;
  std::byte* ownedAddress = nullptr;
  /// Its memory on the device, if that is not part of an arena.
  std::shared_ptr<std::byte> allocation;
  /// A container, or the result of a dynamic step.
  std::optional<Tensor> held;
};

/// The state of one caller's runs of one graph: the values of its symbols, and the places of its
/// buffers. The first buffers are the graph's inputs, in order.
struct Frame {
  const CompiledProgram& program;
  Executor& executor;
  WaitingRequirements requirements = WaitingRequirements(*program.lowered);
  Bindings bindings = {};
  ExtentTable extents = {};
  std::vector<BufferPlace> buffers = {};

  const MemoryPlan& plan() const { return program.plan; }
  Device& device() const { return executor.device; }
  int64_t valueOf(ExtentTable::Id extent) { return extents.valueOf(extent, bindings); }
};

}  // namespace mir
