#include "kernels/queued_kernel.h"

namespace mir::cuda {
namespace {

// Buffers have no addresses yet when a step is rehearsed, but their alignment is known.
std::byte* rehearsalAddress() { return reinterpret_cast<std::byte*>(uintptr_t{1} << 40); }

std::vector<BoundView> placedForRehearsal(std::span<const BoundView> bound,
                                          std::span<const View> views, const Bindings& bindings) {
  std::vector<BoundView> placed(bound.begin(), bound.end());
  for (size_t i = 0; i < placed.size(); ++i) {
    const int64_t offset = placed[i].size() == 0 ? 0 : views[i].offset.evaluate(bindings);
    placed[i].data = rehearsalAddress() + offset * static_cast<int64_t>(bytesOf(placed[i].element));
  }
  return placed;
}

}  // namespace

// It keeps its last recording for as long as the addresses stay the same.
class QueuedKernel::Bound final : public BoundKernel {
 public:
  Bound(const QueuedKernel& kernel, size_t workspaceBytes)
      : kernel_(kernel), workspaceBytes_(workspaceBytes) {}

  size_t workspaceBytes() const override { return workspaceBytes_; }
  bool dependsOnViewsAlone() const override { return !kernel_.readsSymbols(); }

  void run(const Launch& launch) override {
    static_cast<CudaDevice&>(launch.device).submit([&] { return recordingOf(launch); });
  }

 private:
  std::shared_ptr<const Recording> recordingOf(const Launch& launch) {
    const auto& device = static_cast<const CudaDevice&>(launch.device);
    bool isCurrent = recording_ && refusals_ == device.refusals();
    addresses_.resize(launch.operands.size() + launch.results.size() + 1);
    auto known = addresses_.begin();
    const auto note = [&](std::byte* address) {
      if (*known != address) isCurrent = false;
      *known = address;
      ++known;
    };
    for (const BoundView& view : launch.operands) note(view.data);
    for (const BoundView& view : launch.results) note(view.data);
    note(launch.workspace);
    if (isCurrent) return recording_;
    recording_.reset();
    refusals_ = device.refusals();
    recording_ = record(launch);
    return recording_;
  }

  std::shared_ptr<const Recording> record(const Launch& launch) {
    Queue::Log log = kernel_.record(launch, launch.workspace);
    if (log.workspaceBytes <= workspaceBytes_)
      return std::make_shared<Recording>(Recording{kernel_.step_.origin, std::move(log.commands)});
    // A tensor that is less aligned than in the rehearsal may take the step another way.
    if (log.workspaceBytes > overflowBytes_) {
      overflow_ = launch.device.allocate(log.workspaceBytes);
      overflowBytes_ = log.workspaceBytes;
    }
    std::vector<Command> commands = kernel_.record(launch, overflow_.get()).commands;
    return std::make_shared<Recording>(
        Recording{kernel_.step_.origin, std::move(commands), overflow_});
  }

  const QueuedKernel& kernel_;
  size_t workspaceBytes_;
  std::shared_ptr<const Recording> recording_;
  std::vector<std::byte*> addresses_;
  uint64_t refusals_ = 0;
  std::shared_ptr<std::byte> overflow_;
  size_t overflowBytes_ = 0;
};

Queue::Log QueuedKernel::record(const Launch& launch, std::byte* workspace) const {
  Queue::Log log = {.device = static_cast<CudaDevice&>(launch.device),
                    .workspace = workspace,
                    .fastestAddressing = fastestAddressing_};
  enqueue(Queue(log), launch);
  return log;
}

std::unique_ptr<BoundKernel> QueuedKernel::bind(const Launch& launch) const {
  const Gpu::Scope scope(static_cast<CudaDevice&>(launch.device).gpu());
  const auto operands = placedForRehearsal(launch.operands, step_.operands, launch.bindings);
  const auto results = placedForRehearsal(launch.results, step_.results, launch.bindings);
  const Launch rehearsal = {.operands = operands,
                            .results = results,
                            .bindings = launch.bindings,
                            .workspace = nullptr,
                            .device = launch.device};
  return std::make_unique<Bound>(*this, record(rehearsal, rehearsalAddress()).workspaceBytes);
}

void QueuedKernel::run(const Launch& launch) const { bind(launch)->run(launch); }

}  // namespace mir::cuda
