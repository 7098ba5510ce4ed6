#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "mir/backend.h"
#include "mir/evaluator.h"

namespace mir {

struct CompiledProgram;

/// A graph compiled once for a backend, for all values of its symbols. It is immutable, and copies
/// share it, so any number of threads may run it, each through its own Context.
class Program {
 public:
  /// `fallback` runs the steps that the backend declines. A program with `ties` runs through a
  /// Decoder.
  Program(Graph graph, std::shared_ptr<const Backend> backend, Evaluator fallback,
          std::span<const Tie> ties = {});

  /// As it was given, before the backend's lowering.
  const Graph& graph() const;
  const Plan& plan() const;
  bool isFallback(size_t step) const;
  /// The programs that a Scan, If or Loop step runs.
  const std::vector<Program>& bodies(size_t step) const;

 private:
  friend struct CompiledProgram;
  explicit Program(std::shared_ptr<const CompiledProgram> compiled)
      : compiled_(std::move(compiled)) {}

  std::shared_ptr<const CompiledProgram> compiled_;
};

/// A step that is about to run, as an Observer sees it.
struct ObservedStep {
  const Plan& plan;  ///< The program's own, or that of a body.
  size_t index;
  bool isFallback;
  const Bindings& bindings;
  /// Launches the step and waits for it. The steps of its bodies are observed meanwhile.
  std::function<void()> run;
  /// A dense copy, on the host, of what a view of `plan` holds now.
  std::function<Tensor(const View&)> read;

  const Step& step() const { return plan.steps[index]; }
};

/// Called for each step in turn, and must call its `run` once.
using Observer = std::function<void(const ObservedStep&)>;

/// One caller's arena, and the shape that it last bound. Not for use by two threads at once.
class Context {
 public:
  explicit Context(const Program& program);
  Context(Context&&) noexcept;
  Context& operator=(Context&&) noexcept;
  ~Context();

  /// Checks the inputs, given in the graph's order, and returns the shapes of the outputs. Throws
  /// if those depend on the inputs' elements, or an output is a container; use the second `run`.
  const std::vector<Extents>& bind(std::span<const Tensor> inputs);

  /// Writes into the caller's tensors, which must not overlap the inputs. It allocates nothing
  /// while the shapes repeat, no step is a fallback and the plan is not staged.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);
  std::vector<Tensor> run(std::span<const Tensor> inputs);
  /// Leaves the outputs, but for containers, in the memory of the backend's device.
  std::vector<Tensor> runOnDevice(std::span<const Tensor> inputs);

  /// Runs the same kernels in the same memory, one at a time, through `observer`.
  std::vector<Tensor> observe(std::span<const Tensor> inputs, const Observer& observer);

  /// Frees the arena, which the next run allocates again.
  void releaseMemory();

 private:
  friend class Decoder;
  Context(const Program& program, int64_t capacity);
  void setCapacity(int64_t capacity);
  Device& device();

  class State;
  std::unique_ptr<State> state_;
};

}  // namespace mir
