#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "mir/graph.h"
#include "runtime/driver.h"

/// A step doesn't launch its work, but records it. A record can be launched any number of times,
/// captured in a graph, or compared with what a graph holds.
namespace mir::cuda {

/// kMostThreads of device/platform.cuh.
inline constexpr int kBlockThreads = 256;

struct Grid {
  int64_t blocks;
  int threadsX = kBlockThreads;
  int threadsY = 1;
  int blocksY = 1;

  bool operator==(const Grid&) const = default;
};

/// One of our own kernels.
struct KernelLaunch {
  CUfunction function;
  Grid grid;
  std::vector<int64_t> arguments;
  /// Whether it may start while the kernel before it ends. See device/entry.cuh.
  bool startsEarly;

  bool operator==(const KernelLaunch&) const = default;
};

/// A call of cuBLAS or cuDNN.
struct LibraryCall {
  /// Calls with equal identities do the same, at the same addresses.
  std::vector<int64_t> identity;
  std::function<void(CUstream)> run;
};

/// Thrown by a LibraryCall that its library has refused. Recording the step again goes another way.
struct LateRefusal {};

using Command = std::variant<KernelLaunch, LibraryCall>;

/// What one step does, for one shape and one set of addresses.
struct Recording {
  const Operation* origin = nullptr;
  std::vector<Command> commands = {};
  /// Scratch memory of its own, if the workspace is too small.
  std::shared_ptr<std::byte> overflow = nullptr;
};
using Recordings = std::vector<std::shared_ptr<const Recording>>;

void launch(const Command& command, CUstream stream);
void launch(const Recordings& steps, CUstream stream);

/// Has later launches of the graph run `kernel` at that node.
void replaceNode(CUgraphExec graph, CUgraphNode node, const KernelLaunch& kernel);

}  // namespace mir::cuda
