#pragma once

#include "mir/plan/memory_plan.h"
#include "plan/compiled.h"

namespace mir {

/// The memory and the bound views with which one caller runs one Program. A step that has bodies
/// has a Runner for each, on the same device.
///
/// A stage is a run of kernels and the dynamic step, if any, that ends it. Each has an arena of its
/// own, laid out when the symbols that it needs are known.
class Runner {
 public:
  /// With `isInPlace`, the inputs and outputs are always in the device's memory.
  Runner(const Program& program, Device& device, bool isInPlace = false);

  const Graph& graph() const { return *program_->graph; }
  const MemoryPlan& plan() const { return plan_; }

  /// For a plan that is not staged: `bind`, and then `run` any number of times.
  void bind(const Bindings& bindings);
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs);

  /// For any plan: binds as it goes, and allocates the outputs.
  std::vector<Tensor> runInStages(std::span<const Tensor> inputs, Bindings bindings);

  /// Null runs unobserved again.
  void setObserver(const Observer* observer);
  void releaseMemory();

 private:
  struct Stage {
    size_t firstStep = 0;
    size_t endStep = 0;  // Of its kernels, and so the position of its dynamic step.
    std::vector<size_t> buffers;
    std::optional<Bindings> boundTo;
    bool needsHost = false;
    std::shared_ptr<std::byte> arena;
    size_t arenaBytes = 0;
    std::byte* workspace = nullptr;
  };

  // runner_binding.cpp
  void bindStage(Stage& stage);
  void bindViews(const Stage& stage);
  void bindScans(Stage& stage);
  bool isOwned(const Buffer& buffer) const;
  size_t workspaceBytes(const Stage& stage) const;
  void layOutArena(Stage& stage);
  void allocateSeparately(Stage& stage);
  void writeTables(const Stage& stage);
  size_t endView(const Stage& stage) const;

  // runner.cpp
  void pointAtCaller(size_t buffer, const Tensor& tensor);
  void takeInputs(std::span<const Tensor> inputs);
  void resolveViews(const Stage& stage);
  void appendSignature(std::vector<int64_t>& signature) const;
  void launchKernels(const Stage& stage);
  void launchKernel(size_t step, std::byte* workspace);
  void runObserved(size_t step, const std::function<void()>& launch);
  Tensor read(const View& view) const;
  void launchScan(size_t step, const Launch& launch);
  void runDynamicStep(size_t index);
  Tensor toHost(const BoundView& view, bool mayBorrow) const;
  Launch launchOf(size_t index, std::byte* workspace) const;
  static bool hasNoWork(const Launch& launch);
  static size_t bytesIn(const BoundView& view);

  std::shared_ptr<const Program::Compiled> program_;
  const MemoryPlan& plan_;
  Device& device_;
  bool isInPlace_;
  const Observer* observer_ = nullptr;
  Bindings bindings_;
  std::vector<Stage> stages_;
  std::vector<std::vector<Runner>> bodies_;  // By step.

  // By buffer. The first buffers are the graph's inputs, in order.
  std::vector<std::byte*> ownedAddresses_;
  std::vector<std::byte*> addresses_;
  std::vector<std::shared_ptr<std::byte>> separateMemory_;
  std::vector<Tensor> held_;

  std::vector<size_t> slotOffsets_;

  // The views of all steps in a row; `firstViews_` says where each step's begin.
  std::vector<size_t> firstViews_;
  std::vector<const View*> symbolic_;
  std::vector<BoundView> views_;
  std::vector<int64_t> viewOffsets_;

  std::vector<int64_t> signature_;
};

}  // namespace mir
