#include <algorithm>

#include "mir/ops/traits.h"
#include "mir/passes/lowering.h"
#include "mir/runtime/compilation.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"
#include "mir/support/memory.h"
#include "runtime/compiled_program.h"
#include "runtime/fallback_kernel.h"
#include "runtime/runner/stage_memory.h"

namespace mir {
namespace {

bool touchesNarrowType(const Step& step) {
  std::vector<ElementType> types;
  for (const View& view : step.operands) types.push_back(view.type.element);
  for (const View& view : step.results) types.push_back(view.type.element);
  if (const Formula* formula = formulaHeldBy(step.op)) {
    for (const Instruction& instruction : formula->instructions())
      types.push_back(instruction.type);
  }
  return std::any_of(types.begin(), types.end(), isNarrow);
}

// Compiles a graph and its bodies.
class Compiler {
 public:
  Compiler(std::shared_ptr<const Backend> backend, Evaluator fallback, const Program* sibling)
      : backend_(std::move(backend)), fallback_(fallback), device_(backend_->createDevice()) {
    if (sibling != nullptr) packedWeights_ = memoryOf(sibling->plan()).packedWeights;
  }

  Program compile(Body graph, Body lowered, std::span<const Tie> ties = {}) {
    auto program = std::make_shared<CompiledProgram>();
    program->graph = std::move(graph);
    program->lowered = std::move(lowered);
    program->backend = backend_;
    program->fallback = fallback_;
    program->plan = makePlan(*program->lowered, *backend_, ties);
    program->plan.packedWeights = packedWeights_;
    program->constants.resize(program->plan.buffers.size());
    for (const Step& step : program->plan.steps) {
      throwIfStopped();
      const auto describe = [&] { return step.origin->describe(); };
      const auto compileIt = [&] { return compileStep(step, program->plan); };
      program->steps.push_back(withErrorContext(describe, compileIt));
      placeConstants(step, program->steps.back().kernel.get(), *program);
    }
    return CompiledProgram::handleTo(std::move(program));
  }

 private:
  CompiledStep compileStep(const Step& step, const Plan& plan) {
    CompiledStep compiled;
    if (isControlFlow(step.op)) {
      for (const Body& body : bodiesOf(step.op)) compiled.bodies.push_back(compile(body, body));
      return compiled;
    }
    if (isDynamic(step.op)) {
      if (!touchesNarrowType(step)) compiled.dynamicKernel = backend_->compileDynamic(step);
      compiled.isFallback = compiled.dynamicKernel == nullptr;
      return compiled;
    }
    if (!touchesNarrowType(step)) compiled.kernel = backend_->compile(step, plan);
    compiled.isFallback = compiled.kernel == nullptr;
    if (compiled.isFallback) compiled.kernel = makeFallbackKernel(step, fallback_);
    return compiled;
  }

  void placeConstants(const Step& step, const Kernel* kernel, CompiledProgram& program) {
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Tensor* constant = program.plan.constantBehind(step.operands[i]);
      std::shared_ptr<const std::byte>& placed = program.constants[step.operands[i].buffer];
      if (constant == nullptr || placed) continue;
      if (kernel == nullptr || kernel->readsOperand(i)) placed = placeOnDevice(*constant);
    }
  }

  std::shared_ptr<const std::byte> placeOnDevice(const Tensor& constant) {
    // The graph keeps the tensor alive, so the host needs only its address.
    if (device_->sharesHostMemory()) return {std::shared_ptr<void>(), constant.data()};
    std::shared_ptr<std::byte> copy = allocateOn(*device_, constant.byteSize());
    device_->upload(copy.get(), constant.data(), constant.byteSize());
    return copy;
  }

  std::shared_ptr<const Backend> backend_;
  Evaluator fallback_;
  std::unique_ptr<Device> device_;
  std::shared_ptr<MemoryPlan::PackedWeights> packedWeights_ =
      std::make_shared<MemoryPlan::PackedWeights>();
};

}  // namespace

std::shared_ptr<std::byte> Device::allocate(size_t bytes) { return allocateBytes(bytes); }
void Device::upload(std::byte* to, const std::byte* from, size_t bytes) {
  std::copy_n(from, bytes, to);
}
void Device::download(std::byte* to, const std::byte* from, size_t bytes) {
  std::copy_n(from, bytes, to);
}

void Device::copyRows(const RowCopy& rows) {
  std::vector<std::byte> row(rows.bytes);
  for (size_t i = 0; i < rows.count; ++i) {
    download(row.data(), rows.from + i * rows.fromPitch, rows.bytes);
    upload(rows.to + i * rows.toPitch, row.data(), rows.bytes);
  }
}

Program compileProgram(Graph graph, std::shared_ptr<const Backend> backend, Evaluator fallback,
                       CompileOptions options) {
  if (!backend || fallback == nullptr) fail("a Program needs a backend and a fallback");
  std::optional<Graph> copy = loweredCopy(graph, std::move(options.lowering), options.remarks);
  const Body portable = std::make_shared<Graph>(std::move(graph));
  const Body lowered = copy ? std::make_shared<Graph>(std::move(*copy)) : portable;
  return Compiler(std::move(backend), fallback, options.sibling)
      .compile(portable, lowered, options.ties);
}

const std::shared_ptr<const Backend>& backendOf(const Program& program) {
  return CompiledProgram::of(program).backend;
}

Program CompiledProgram::handleTo(std::shared_ptr<const CompiledProgram> compiled) {
  return Program(std::move(compiled));
}

Program::Program(Graph graph, std::shared_ptr<const Backend> backend, Evaluator fallback,
                 std::span<const Tie> ties) {
  CompileOptions options = {.ties = ties};
  if (backend) options.lowering = loweringRulesOf(*backend);
  *this = compileProgram(std::move(graph), std::move(backend), fallback, std::move(options));
}

const Graph& Program::graph() const { return *compiled_->graph; }
const Plan& Program::plan() const { return compiled_->plan; }
bool Program::isFallback(size_t step) const { return compiled_->steps.at(step).isFallback; }
const std::vector<Program>& Program::bodies(size_t step) const {
  return compiled_->steps.at(step).bodies;
}

}  // namespace mir
