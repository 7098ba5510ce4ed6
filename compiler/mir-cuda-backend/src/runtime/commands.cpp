#include "runtime/commands.h"

#include <array>

#include "mir/support/format.h"

namespace mir::cuda {
namespace {

// A kernel's arguments, as the `extra` of a launch.
class ArgumentBuffer {
 public:
  explicit ArgumentBuffer(const KernelLaunch& kernel)
      : bytes_(kernel.arguments.size() * sizeof(int64_t)),
        entries_{CU_LAUNCH_PARAM_BUFFER_POINTER, const_cast<int64_t*>(kernel.arguments.data()),
                 CU_LAUNCH_PARAM_BUFFER_SIZE, &bytes_, CU_LAUNCH_PARAM_END} {}
  ArgumentBuffer(const ArgumentBuffer&) = delete;
  ArgumentBuffer& operator=(const ArgumentBuffer&) = delete;

  void** entries() { return entries_.data(); }

 private:
  size_t bytes_;
  std::array<void*, 5> entries_;
};

// The driver's two descriptions of a launch name these fields alike.
void describeGrid(const Grid& grid, auto& launch) {
  launch.gridDimX = grid.blocks;
  launch.gridDimY = grid.blocksY;
  launch.gridDimZ = 1;
  launch.blockDimX = grid.threadsX;
  launch.blockDimY = grid.threadsY;
  launch.blockDimZ = 1;
}

void launchKernel(const KernelLaunch& kernel, CUstream stream) {
  CUlaunchAttribute early = {};
  early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early.value.programmaticStreamSerializationAllowed = 1;
  CUlaunchConfig config = {};
  describeGrid(kernel.grid, config);
  config.hStream = stream;
  config.attrs = &early;
  config.numAttrs = kernel.startsEarly ? 1 : 0;
  ArgumentBuffer arguments(kernel);
  check(driver().cuLaunchKernelEx(&config, kernel.function, nullptr, arguments.entries()),
        "launch a kernel");
}

}  // namespace

void launch(const Command& command, CUstream stream) {
  if (const auto* kernel = std::get_if<KernelLaunch>(&command)) {
    launchKernel(*kernel, stream);
  } else {
    std::get<LibraryCall>(command).run(stream);
  }
}

void launch(const Recordings& steps, CUstream stream) {
  for (const auto& step : steps) {
    const auto launchStep = [&] {
      for (const Command& command : step->commands) launch(command, stream);
    };
    withErrorContext([&] { return step->origin->describe(); }, launchStep);
  }
}

void replaceNode(CUgraphExec graph, CUgraphNode node, const KernelLaunch& kernel) {
  ArgumentBuffer arguments(kernel);
  CUDA_KERNEL_NODE_PARAMS parameters = {};
  describeGrid(kernel.grid, parameters);
  parameters.func = kernel.function;
  parameters.extra = arguments.entries();
  check(driver().cuGraphExecKernelNodeSetParams(graph, node, &parameters), "update a graph");
}

}  // namespace mir::cuda
