#pragma once

#include <list>
#include <optional>
#include <span>
#include <vector>

#include "mir/program.h"
#include "mir/support/fork.h"

namespace mir {

/// One graph, and the idle contexts that callers take turns with. Any number of threads may run it.
class Runnable {
 public:
  explicit Runnable(Program program) : program_(std::move(program)) {}
  explicit Runnable(Graph interpreted) : interpreted_(std::move(interpreted)) {}

  const Graph& graph() const { return program_ ? program_->graph() : interpreted_; }
  /// Null on the interpreter.
  const Program* program() const { return program_ ? &*program_ : nullptr; }

  std::vector<Tensor> run(std::span<const Tensor> inputs, bool keepsOutputsOnDevice);
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  /// Frees the contexts that no run is using.
  void releaseMemory();

 private:
  struct Turn {
    Context context;
    uint64_t lastRun = 0;
  };
  /// A list lets a context pass to a caller and back without allocating.
  using Turns = std::list<Turn>;

  void withContext(const auto& use);
  Turns takeContext();
  /// Returns the contexts that are no longer worth keeping.
  Turns giveBack(Turns& taken);

  Graph interpreted_;
  std::optional<Program> program_;
  ForkSafeMutex mutex_;
  Turns idle_;  // The most recently used first.
  uint64_t runs_ = 0;
};

}  // namespace mir
