#include "kernels/queue.h"

#include <algorithm>
#include <climits>

#include "mir/support/format.h"
#include "mir/support/memory.h"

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

Grid Grid::overPacks(const Rows& rows) {
  const int64_t packs = rows.count * rows.packs;
  const int threads = std::min<int64_t>(ceilDivide(packs, 32) * 32, kBlockThreads);
  return {ceilDivide(packs, threads), threads};
}

Grid Grid::overRows(const Rows& rows) {
  constexpr int64_t kEnoughThreads = 1 << 15;
  constexpr int kSmallBlock = 128;  // A multiple of every warp size.
  const int64_t wanted = rows.isContiguous ? kBlockThreads : kEnoughThreads / rows.count;
  const int perRow =
      std::bit_ceil<uint32_t>(std::min({rows.packs, wanted, int64_t{kBlockThreads}}));
  const int perBlock = std::max(kSmallBlock / perRow, 1);
  return {ceilDivide(rows.count, perBlock), perRow, perBlock};
}

CUfunction GeneratedKernel::function(Gpu& gpu) const {
  if (function_ == nullptr) function_ = gpu.load(source_.text());
  return function_;
}

std::byte* Queue::scratch(size_t bytes) {
  std::byte* start = workspace_ + used_;
  used_ += alignedSize(bytes);
  if (isRehearsal()) *rehearsedBytes_ = std::max(*rehearsedBytes_, used_);
  return start;
}

BoundView Queue::scratch(BoundView view) {
  int64_t bytes = 0;
  if (elementCount(std::span(view.shape).first(view.rank)) > 0) {
    bytes = bytesOf(view.element);
    for (int axis = 0; axis < view.rank; ++axis)
      bytes += (view.shape[axis] - 1) * byteStrideOf(view, axis);
  }
  view.data = scratch(bytes);
  return view;
}

void Queue::launch(const GeneratedKernel& kernel, const Grid& grid,
                   const Arguments& arguments) const {
  if (grid.blocks > INT_MAX) fail("{} blocks of threads are more than a GPU can run", grid.blocks);
  CUfunction function = kernel.function(device_.gpu());
  if (isRehearsal()) return;
  size_t bytes = arguments.bytes();
  std::array<void*, 5> buffer = {CU_LAUNCH_PARAM_BUFFER_POINTER,
                                 const_cast<void*>(arguments.data()), CU_LAUNCH_PARAM_BUFFER_SIZE,
                                 &bytes, CU_LAUNCH_PARAM_END};
  check(driver().cuLaunchKernel(function, grid.blocks, grid.blocksY, 1, grid.threadsX,
                                grid.threadsY, 1, 0, device_.stream(), nullptr, buffer.data()),
        "launch a kernel");
}

// The rehearsal has left its kernels with the GPU and its algorithms with the device.
class QueuedKernel::Rehearsed final : public BoundKernel {
 public:
  Rehearsed(const QueuedKernel& kernel, size_t workspaceBytes)
      : kernel_(kernel), workspaceBytes_(workspaceBytes) {}

  size_t workspaceBytes() const override { return workspaceBytes_; }
  void run(const Launch& launch) override { kernel_.run(launch); }

 private:
  const QueuedKernel& kernel_;
  size_t workspaceBytes_;
};

std::unique_ptr<BoundKernel> QueuedKernel::bind(const Launch& launch) const {
  auto& device = static_cast<CudaDevice&>(launch.device);
  const Gpu::Scope scope(device.gpu());
  const auto operands = placedForRehearsal(launch.operands, step_.operands, launch.bindings);
  const auto results = placedForRehearsal(launch.results, step_.results, launch.bindings);
  const Launch rehearsal = {.operands = operands,
                            .results = results,
                            .bindings = launch.bindings,
                            .workspace = nullptr,
                            .device = device};
  size_t workspaceBytes = 0;
  enqueue(Queue(device, rehearsalAddress(), &workspaceBytes), rehearsal);
  return std::make_unique<Rehearsed>(*this, workspaceBytes);
}

void QueuedKernel::run(const Launch& launch) const {
  enqueue(Queue(static_cast<CudaDevice&>(launch.device), launch.workspace, nullptr), launch);
}

}  // namespace mir::cuda
