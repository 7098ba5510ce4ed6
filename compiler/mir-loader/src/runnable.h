#pragma once

#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "mir/program.h"

namespace mir {

/// One graph, and the idle contexts that callers take turns with. Any number of threads may run it.
class Runnable {
 public:
  explicit Runnable(Program program) : program_(std::move(program)) {}
  explicit Runnable(Graph interpreted) : interpreted_(std::move(interpreted)) {}

  const Graph& graph() const { return program_ ? program_->graph() : interpreted_; }

  std::vector<Tensor> run(std::span<const Tensor> inputs);
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  /// Frees the contexts that no run is using.
  void releaseMemory();

 private:
  void withContext(const auto& use);
  Context takeContext();

  Graph interpreted_;
  std::optional<Program> program_;
  std::mutex mutex_;
  std::vector<Context> idle_;
};

}  // namespace mir
