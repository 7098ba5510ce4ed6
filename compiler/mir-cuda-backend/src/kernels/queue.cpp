#include "kernels/queue.h"

#include <algorithm>
#include <climits>

#include "mir/support/format.h"
#include "mir/support/memory.h"

namespace mir::cuda {

CUfunction GeneratedKernel::function(Gpu& gpu, Variant variant) const {
  const std::scoped_lock lock(mutex_);
  CUfunction& function = compiled_[variant];
  if (function == nullptr) function = gpu.load(source_.text(variant));
  return function;
}

std::byte* Queue::scratch(size_t bytes) {
  std::byte* start = log_.workspace + used_;
  used_ += alignedSize(bytes);
  log_.workspaceBytes = std::max(log_.workspaceBytes, used_);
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
  Gpu& gpu = device().gpu();
  const Variant variant = arguments.variant(log_.fastestAddressing);
  const std::span<const int64_t> words = arguments.words();
  log_.commands.emplace_back(KernelLaunch{.function = kernel.function(gpu, variant),
                                          .grid = grid,
                                          .arguments = {words.begin(), words.end()},
                                          .startsEarly = gpu.startsKernelsEarly()});
}

}  // namespace mir::cuda
