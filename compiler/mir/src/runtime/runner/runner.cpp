#include "runtime/runner/runner.h"

#include <algorithm>

#include "ir/requirements.h"
#include "mir/ops/traits.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"
#include "runtime/runner/control_flow.h"

namespace mir {

Runner::Runner(const Program& program, Executor& executor, Caller caller)
    : frame_{.program = CompiledProgram::of(program), .executor = executor},
      caller_(caller),
      outerSymbols_(*frame_.program.lowered),
      stages_(1) {
  const MemoryPlan& plan = frame_.plan();
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    if (isDynamic(plan.steps[i].op)) {
      stages_.back().end = std::make_unique<DynamicStep>(frame_, i);
      stages_.emplace_back();
    } else {
      const BoundStep& step = stages_.back().steps.emplace_back(frame_, i);
      if (step.loop() != nullptr) stages_.back().loops.push_back(step.loop());
    }
  }
  for (const MemoryPlan::Abbreviation& abbreviation : plan.abbreviations)
    stages_[abbreviation.stage].abbreviations.push_back(&abbreviation);
  frame_.buffers.resize(plan.buffers.size());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    BufferPlace& place = frame_.buffers[i];
    place.address = const_cast<std::byte*>(frame_.program.constants[i].get());
    place.isOwned = owns(buffer);
    if (place.isOwned) stages_[buffer.stage].memory.adopt(frame_, i);
  }
}

Runner::~Runner() = default;

bool Runner::owns(const Buffer& buffer) const {
  using enum Buffer::Kind;
  if (buffer.kind == Scratch || buffer.kind == Table) return true;
  if (buffer.kind == Constant || buffer.kind == Held || caller_ == Caller::Scan) return false;
  const MemoryPlan& plan = frame_.plan();
  if (buffer.kind == Output && plan.isStaged) return true;
  const auto isThis = [&](const MemoryPlan::Cache& cache) {
    return buffer.kind == Input && cache.input == buffer.index;
  };
  const bool isCache = std::any_of(plan.caches.begin(), plan.caches.end(), isThis);
  return !isCache && !frame_.device().sharesHostMemory();
}

void Runner::bind(const Bindings& bindings) {
  if (caller_ == Caller::Scan) {
    outerSymbols_.pass(bindings, frame_.bindings);
  } else {
    frame_.bindings = bindings;
  }
  bindFirstStage();
}

// From here to the end of the run, symbols are added but never change.
void Runner::bindFirstStage() {
  frame_.extents.invalidate();
  seenSymbols_ = 0;
  bindStage(0);
}

void Runner::bindStage(size_t index) {
  Stage& stage = stages_[index];
  Bindings& bindings = frame_.bindings;
  for (const MemoryPlan::Abbreviation* abbreviation : stage.abbreviations)
    bindSymbol(bindings, symbolOf(abbreviation->symbol), abbreviation->value.evaluate(bindings));
  const auto firstNew = bindings.begin() + seenSymbols_;
  seenSymbols_ = bindings.end() - bindings.begin();
  if (index < boundStages_ &&
      std::equal(firstNew, bindings.end(), stage.newSymbols.begin(), stage.newSymbols.end())) {
    return;
  }
  boundStages_ = index;
  stage.newSymbols.assign(firstNew, bindings.end());
  stage.needsHost = false;
  size_t workspaceBytes = 0;
  for (BoundStep& step : stage.steps) {
    workspaceBytes = std::max(workspaceBytes, step.bind());
    if (step.needsHost()) stage.needsHost = true;
  }
  if (stage.end) stage.end->bind();
  stage.memory.place(frame_, workspaceBytes);
  boundStages_ = index + 1;
}

void Runner::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const MemoryPlan& plan = frame_.plan();
  Device& device = frame_.device();
  takeInputs(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    // A tied output has its input's buffer.
    const bool hasOwnBuffer = plan.buffers[plan.outputBuffers[i]].kind == Buffer::Kind::Output;
    if (hasOwnBuffer) pointAtCaller(outputPlace(i), outputs[i]);
  }
  // The device may replay what it has recorded, and then launches no step from here.
  const StopCheck* stopCheck = currentStopCheck();
  throwIfStopped(stopCheck);
  countMemoryUse();
  device.execute(signature(), [this, stopCheck] { launchSteps(stages_[0], stopCheck); });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const BufferPlace& place = outputPlace(i);
    if (place.isOwned && !outputs[i].isOnDevice())
      device.download(outputs[i].data(), place.address, outputs[i].byteSize());
  }
  device.finish();
}

std::vector<Tensor> Runner::runInStages(std::span<const Tensor> inputs, const Bindings& outer) {
  outerSymbols_.pass(outer, frame_.bindings);
  addInputBindings(*frame_.program.lowered, inputs, frame_.bindings);
  bindFirstStage();
  if (!frame_.plan().isStaged) {
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < frame_.plan().outputBuffers.size(); ++i)
      outputs.push_back(allocateOutput(i));
    run(inputs, outputs);
    return outputs;
  }
  const auto drop = [](Runner* runner) { runner->dropHeldValues(); };
  const std::unique_ptr<Runner, decltype(drop)> holding(this, drop);
  takeInputs(inputs);
  for (size_t index = 0; index < stages_.size(); ++index) runStage(index);
  return collectOutputs();
}

void Runner::runStage(size_t index) {
  if (index > 0) bindStage(index);
  Stage& stage = stages_[index];
  countMemoryUse(stage);
  if (!stage.steps.empty()) {
    frame_.device().execute({}, [&] { launchSteps(stage, currentStopCheck()); });
    frame_.device().finish();
  }
  if (stage.end) stage.end->run();
}

void Runner::launchSteps(Stage& stage, const StopCheck* stopCheck) {
  for (BoundStep& step : stage.steps) {
    throwIfStopped(stopCheck);
    step.launch(stage.memory.workspace());
  }
}

void Runner::countMemoryUse(Stage& stage) {
  stage.memory.countUse(frame_.executor.memoryUse);
  for (ScanLoop* loop : stage.loops) loop->countMemoryUse();
}

void Runner::pointAtCaller(BufferPlace& place, const Tensor& tensor) const {
  if (tensor.isOnDevice() && frame_.device().sharesHostMemory())
    fail("the {} backend can't use a tensor that is on a device", frame_.program.backend->name());
  const bool isCopied = place.isOwned && !tensor.isOnDevice();
  place.address = isCopied ? place.ownedAddress : const_cast<std::byte*>(tensor.data());
}

void Runner::takeInputs(std::span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    BufferPlace& place = frame_.buffers[i];
    pointAtCaller(place, inputs[i]);
    if (inputs[i].container() != Container::None) {
      place.held = inputs[i];
    } else if (place.address != inputs[i].data()) {
      frame_.device().upload(place.address, inputs[i].data(), inputs[i].byteSize());
    }
  }
}

Tensor Runner::allocateOutput(size_t index) const {
  const Value output = frame_.program.lowered->outputs()[index].value;
  return {output.element(), evaluate(output.shape(), frame_.bindings)};
}

std::vector<Tensor> Runner::collectOutputs() {
  const std::vector<NamedValue>& declared = frame_.program.lowered->outputs();
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < declared.size(); ++i) {
    const BufferPlace& place = outputPlace(i);
    if (declared[i].value.type().container != Container::None) {
      outputs.push_back(*place.held);
      continue;
    }
    Tensor output = allocateOutput(i);
    frame_.device().download(output.data(), place.address, output.byteSize());
    outputs.push_back(std::move(output));
  }
  return outputs;
}

// Between runs they would be idle memory, and some are the caller's.
void Runner::dropHeldValues() {
  for (BufferPlace& place : frame_.buffers) {
    if (!place.held) continue;
    place.held.reset();
    if (!place.isOwned) place.allocation.reset();
  }
}

// Empty if the launches can't be replayed, or the device has no use for that.
std::span<const int64_t> Runner::signature() {
  signature_.clear();
  if (frame_.device().sharesHostMemory() || needsHost() || frame_.executor.observer != nullptr)
    return signature_;
  // Other runners may share the device.
  signature_.push_back(reinterpret_cast<intptr_t>(this));
  for (const auto& [symbol, value] : frame_.bindings) signature_.push_back(value);
  appendSignature(signature_);
  return signature_;
}

void Runner::appendSignature(std::vector<int64_t>& signature) const {
  for (const BufferPlace& place : frame_.buffers) {
    // The addresses of a Scan's inputs and outputs follow from those around it.
    const std::byte* address = caller_ == Caller::Scan ? place.ownedAddress : place.address;
    signature.push_back(reinterpret_cast<intptr_t>(address));
  }
  signature.push_back(reinterpret_cast<intptr_t>(stages_[0].memory.workspace()));
  for (const BoundStep& step : stages_[0].steps) step.appendSignature(signature);
}

}  // namespace mir
