#include <algorithm>
#include <cstring>

#include "ir/attributes.h"
#include "mir/ir/control_flow.h"
#include "mir/ir/op_traits.h"
#include "mir/plan/memory_plan.h"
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

bool touchesNarrowType(const Step& step) {
  std::vector<ElementType> types;
  for (const View& view : step.operands) types.push_back(view.type.element);
  for (const View& view : step.results) types.push_back(view.type.element);
  Op op = step.op;
  for (const Field& field : fieldsOf(op)) {
    const auto* formula = std::get_if<Formula*>(&field.pointer);
    if (formula == nullptr) continue;
    for (const Instruction& instruction : (*formula)->instructions())
      types.push_back(instruction.type);
  }
  return std::any_of(types.begin(), types.end(), isNarrow);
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
  if (!backend || fallback == nullptr) fail("a Program needs a backend and a fallback");
  const std::unique_ptr<Device> device = backend->createDevice();
  *this = Program(std::make_shared<Graph>(std::move(graph)), std::move(backend), fallback, ties,
                  *device);
}

Program::Program(Body graph, std::shared_ptr<const Backend> backend, Evaluator fallback,
                 std::span<const Tie> ties, Device& device) {
  auto compiled = std::make_shared<Compiled>();
  compiled->graph = std::move(graph);
  compiled->fallback = fallback;
  compiled->backend = std::move(backend);
  const MemoryPlan& plan = compiled->plan = makePlan(*compiled->graph, *compiled->backend, ties);
  compiled->constants.resize(plan.buffers.size());

  for (const Step& step : plan.steps) {
    const bool needsKernel = !isDynamic(step.op) && !isControlFlow(step.op);
    std::unique_ptr<Kernel> kernel;
    std::vector<Program>& bodies = compiled->bodies.emplace_back();
    withErrorContext([&] { return step.origin->describe(); },
                     [&] {
                       if (needsKernel && !touchesNarrowType(step))
                         kernel = compiled->backend->compile(step, plan);
                       for (const Body& body : bodiesOf(step.op))
                         bodies.push_back(Program(body, compiled->backend, fallback, {}, device));
                     });
    compiled->isFallback.push_back(kernel == nullptr && !isControlFlow(step.op));
    if (kernel == nullptr && needsKernel) kernel = makeFallbackKernel(step, fallback);
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Tensor* tensor = plan.constantBehind(step.operands[i]);
      std::shared_ptr<const std::byte>& placed = compiled->constants[step.operands[i].buffer];
      if (tensor != nullptr && !placed && (kernel == nullptr || kernel->readsOperand(i)))
        placed = placeOnDevice(*tensor, device);
    }
    compiled->kernels.push_back(std::move(kernel));
  }
  compiled_ = std::move(compiled);
}

const Graph& Program::graph() const { return *compiled_->graph; }
const std::vector<Program>& Program::bodies(size_t step) const {
  return compiled_->bodies.at(step);
}
const Plan& Program::plan() const { return compiled_->plan; }
bool Program::isFallback(size_t step) const { return compiled_->isFallback.at(step); }

}  // namespace mir
