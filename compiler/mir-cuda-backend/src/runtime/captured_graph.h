#pragma once

#include <memory>
#include <vector>

#include "runtime/commands.h"

namespace mir::cuda {

/// Whether a graph of the one can be made to do the other: they differ at most in the arguments and
/// grids of our own kernels.
bool haveSameStructure(const Recordings& a, const Recordings& b);

/// A CUDA graph whose kernels can be given new arguments.
class CapturedGraph {
 public:
  /// Runs nothing. Throws if the capture fails, as it does when any thread synchronises the device.
  explicit CapturedGraph(const Recordings& steps);

  /// From the steps that it holds to others of the same structure.
  void update(const Recordings& held, const Recordings& wanted);
  void launch(CUstream stream) const;

 private:
  Owned<CUgraph> graph_ = {nullptr, nullptr};
  Owned<CUgraphExec> executable_ = {nullptr, nullptr};
  /// One for each command. A library's call has none.
  std::vector<CUgraphNode> nodes_;
};

}  // namespace mir::cuda
