#pragma once

#include "mir/stopping.h"
#include "runtime/runner/bound_step.h"
#include "runtime/runner/frame.h"
#include "runtime/runner/stage_memory.h"

namespace mir {

class DynamicStep;

/// Takes one caller through a Program, stage by stage. A step that has bodies has a Runner for
/// each.
///
/// A stage is a run of steps on the device, and the dynamic step, if any, that ends it. It is bound
/// when the symbols that it needs are known.
class Runner {
 public:
  enum class Caller : uint8_t {
    Host,  ///< It passes tensors, which are copied if they are not on the device.
    Scan,  ///< It points the inputs and outputs at the device's memory.
  };

  /// The program and the executor must outlive it.
  Runner(const Program& program, Executor& executor, Caller caller);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// For a plan that is not staged: `bind`, and then `run` any number of times.
  void bind(const Bindings& bindings);
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  /// For any plan: binds as it goes, and allocates the outputs. A body sees the `outer` symbols.
  std::vector<Tensor> runInStages(std::span<const Tensor> inputs, const Bindings& outer);

  /// For a Scan: `bind`, set these addresses, and `launch`.
  std::byte*& input(size_t index) { return frame_.buffers[index].address; }
  std::byte*& output(size_t index) { return outputPlace(index).address; }
  void launch(const StopCheck* stopCheck) { launchSteps(stages_[0], stopCheck); }

  /// Of a plan that is bound, and not staged. See Device::execute.
  bool needsHost() const { return stages_[0].needsHost; }
  void appendSignature(std::vector<int64_t>& signature) const;
  void countMemoryUse() { countMemoryUse(stages_[0]); }

 private:
  struct Stage {
    std::vector<BoundStep> steps;
    std::vector<ScanLoop*> loops;  // Those of the steps.
    std::unique_ptr<DynamicStep> end;
    StageMemory memory;
    std::vector<const MemoryPlan::Abbreviation*> abbreviations;
    /// When it was bound: the symbols that no stage before it knew.
    std::vector<std::pair<std::string, int64_t>> newSymbols;
    bool needsHost = false;
  };

  bool owns(const Buffer& buffer) const;
  BufferPlace& outputPlace(size_t index) {
    return frame_.buffers[frame_.plan().outputBuffers[index]];
  }
  void pointAtCaller(BufferPlace& place, const Tensor& tensor) const;
  void takeInputs(std::span<const Tensor> inputs);
  void bindFirstStage();
  void bindStage(size_t index);
  void runStage(size_t index);
  static void launchSteps(Stage& stage, const StopCheck* stopCheck);
  void countMemoryUse(Stage& stage);
  std::span<const int64_t> signature();
  Tensor allocateOutput(size_t index) const;
  std::vector<Tensor> collectOutputs();
  void dropHeldValues();

  Frame frame_;
  Caller caller_;
  OuterSymbols outerSymbols_;
  std::vector<Stage> stages_;
  /// So many stages, from the first, are bound, each on top of the ones before it.
  size_t boundStages_ = 0;
  /// How many of the frame's symbols the stages so far in this run have seen.
  ptrdiff_t seenSymbols_ = 0;
  std::vector<int64_t> signature_;
};

}  // namespace mir
