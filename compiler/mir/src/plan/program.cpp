#include <algorithm>
#include <cstring>

#include "mir/support/format.h"
#include "mir/support/memory.h"
#include "plan/compiled.h"
#include "plan/fallback_kernel.h"

namespace mir {
namespace {

std::shared_ptr<const std::byte> placeOnDevice(const Tensor& tensor, Device& device) {
  // The graph keeps the tensor alive, so the host needs only its address.
  if (device.sharesHostMemory()) return {std::shared_ptr<void>(), tensor.data()};
  std::shared_ptr<std::byte> copy = device.allocate(tensor.byteSize());
  device.upload(copy.get(), tensor.data(), tensor.byteSize());
  return copy;
}

}  // namespace

std::shared_ptr<std::byte> Device::allocate(size_t bytes) { return allocateBytes(bytes); }
void Device::upload(std::byte* to, const std::byte* from, size_t bytes) {
  std::copy_n(from, bytes, to);
}
void Device::download(std::byte* to, const std::byte* from, size_t bytes) {
  std::copy_n(from, bytes, to);
}

Program::Program(Graph graph, std::shared_ptr<const Backend> backend, Evaluator fallback,
                 std::span<const Tie> ties) {
  auto compiled = std::make_shared<Compiled>();
  compiled->graph = std::move(graph);
  compiled->backend = std::move(backend);
  const Plan& plan = compiled->plan = makePlan(compiled->graph, *compiled->backend, ties);
  const std::unique_ptr<Device> device = compiled->backend->createDevice();
  compiled->constants.resize(plan.buffers.size());

  for (const Step& step : plan.steps) {
    std::unique_ptr<Kernel> kernel =
        withErrorContext([&] { return step.origin->describe(); },
                         [&] { return compiled->backend->compile(step, plan); });
    compiled->isFallback.push_back(kernel == nullptr);
    if (kernel == nullptr) kernel = makeFallbackKernel(step, fallback);
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Tensor* tensor = plan.constantBehind(step.operands[i]);
      std::shared_ptr<const std::byte>& placed = compiled->constants[step.operands[i].buffer];
      if (tensor != nullptr && !placed && kernel->readsOperand(i))
        placed = placeOnDevice(*tensor, *device);
    }
    compiled->kernels.push_back(std::move(kernel));
  }
  compiled_ = std::move(compiled);
}

const Graph& Program::graph() const { return compiled_->graph; }
const Plan& Program::plan() const { return compiled_->plan; }
bool Program::isFallback(size_t step) const { return compiled_->isFallback.at(step); }

}  // namespace mir
