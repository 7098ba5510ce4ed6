// What a Runner does on each run: point the views at memory, and launch the steps.

#include "plan/runner.h"

#include <algorithm>

#include "mir/ir/control_flow.h"
#include "mir/plan/memory_plan.h"
#include "mir/support/format.h"
#include "mir/support/memory.h"
#include "plan/fallback_kernel.h"

namespace mir {

void Runner::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const Stage& stage = stages_[0];
  takeInputs(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (plan_.buffers[plan_.outputBuffers[i]].kind == Buffer::Kind::Output)
      pointAtCaller(plan_.outputBuffers[i], outputs[i]);
  }
  resolveViews(stage);
  signature_.clear();
  if (!device_.sharesHostMemory() && !stage.needsHost && observer_ == nullptr) {
    // Other runners may share the device.
    signature_.push_back(reinterpret_cast<intptr_t>(this));
    for (const auto& [symbol, value] : bindings_) signature_.push_back(value);
    appendSignature(signature_);
  }
  device_.execute(signature_, [this] { launchKernels(stages_[0]); });
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t buffer = plan_.outputBuffers[i];
    if (isOwned(plan_.buffers[buffer]) && !outputs[i].isOnDevice())
      device_.download(outputs[i].data(), addresses_[buffer], outputs[i].byteSize());
  }
  device_.finish();
}

std::vector<Tensor> Runner::runInStages(std::span<const Tensor> inputs, Bindings bindings) {
  bindings_ = bindInputs(graph(), inputs, std::move(bindings));
  bindStage(stages_[0]);
  if (plan_.isStaged) {
    takeInputs(inputs);
    for (Stage& stage : stages_) {
      bindStage(stage);
      resolveViews(stage);
      if (stage.firstStep < stage.endStep) {
        device_.execute({}, [&] { launchKernels(stage); });
        device_.finish();
      }
      if (stage.endStep < plan_.steps.size())
        runObserved(stage.endStep, [&] { runDynamicStep(stage.endStep); });
    }
  }
  std::vector<Tensor> outputs;
  for (const NamedValue& output : graph().outputs()) {
    const size_t buffer = plan_.outputBuffers[outputs.size()];
    if (output.value.type().container != Container::None) {
      outputs.push_back(held_[buffer]);
      continue;
    }
    Tensor& tensor =
        outputs.emplace_back(output.value.element(), evaluate(output.value.shape(), bindings_));
    if (plan_.isStaged) device_.download(tensor.data(), addresses_[buffer], tensor.byteSize());
  }
  if (!plan_.isStaged) run(inputs, outputs);
  return outputs;
}

void Runner::pointAtCaller(size_t buffer, const Tensor& tensor) {
  if (tensor.isOnDevice() && device_.sharesHostMemory())
    fail("the {} backend can't use a tensor that is on a device", program_->backend->name());
  const bool isStaged = isOwned(plan_.buffers[buffer]) && !tensor.isOnDevice();
  addresses_[buffer] = isStaged ? ownedAddresses_[buffer] : const_cast<std::byte*>(tensor.data());
}

void Runner::takeInputs(std::span<const Tensor> inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    pointAtCaller(i, inputs[i]);
    if (inputs[i].container() != Container::None) {
      held_[i] = inputs[i];
    } else if (addresses_[i] != inputs[i].data()) {
      device_.upload(addresses_[i], inputs[i].data(), inputs[i].byteSize());
    }
  }
}

void Runner::resolveViews(const Stage& stage) {
  for (size_t i = firstViews_[stage.firstStep], end = endView(stage); i < end; ++i) {
    std::byte* base = addresses_[symbolic_[i]->buffer];
    views_[i].data = base != nullptr ? base + viewOffsets_[i] : nullptr;
  }
}

void Runner::appendSignature(std::vector<int64_t>& signature) const {
  // The addresses of a Scan's inputs and outputs follow from those around it.
  for (const std::byte* address : isInPlace_ ? ownedAddresses_ : addresses_)
    signature.push_back(reinterpret_cast<intptr_t>(address));
  signature.push_back(reinterpret_cast<intptr_t>(stages_[0].workspace));
  for (const std::vector<Runner>& bodies : bodies_) {
    for (const Runner& body : bodies) body.appendSignature(signature);
  }
}

void Runner::launchKernels(const Stage& stage) {
  for (size_t step = stage.firstStep; step < stage.endStep; ++step) {
    if (observer_ == nullptr) {
      launchKernel(step, stage.workspace);
    } else {
      runObserved(step, [&] { launchKernel(step, stage.workspace); });
    }
  }
}

void Runner::launchKernel(size_t step, std::byte* workspace) {
  const Launch launch = launchOf(step, workspace);
  if (hasNoWork(launch)) return;
  const Kernel* kernel = program_->kernels[step].get();
  withErrorContext([&] { return plan_.steps[step].origin->describe(); },
                   [&] { kernel != nullptr ? kernel->run(launch) : launchScan(step, launch); });
}

void Runner::setObserver(const Observer* observer) {
  observer_ = observer;
  for (std::vector<Runner>& bodies : bodies_) {
    for (Runner& body : bodies) body.setObserver(observer);
  }
}

void Runner::runObserved(size_t step, const std::function<void()>& launch) {
  if (observer_ == nullptr) return launch();
  const auto launchAndWait = [&] {
    launch();
    device_.finish();
  };
  (*observer_)({plan_, step, program_->isFallback[step], bindings_, launchAndWait,
                [this](const View& view) { return read(view); }});
}

Tensor Runner::read(const View& view) const {
  if (view.type.container != Container::None) return held_[view.buffer];
  // A constant is on the device only if a kernel reads it there.
  const Tensor* constant = plan_.constantBehind(view);
  BoundView bound = bindView(view, bindings_);
  if (bound.size() > 0) {
    const auto width = static_cast<int64_t>(bytesOf(bound.element));
    bound.data =
        constant != nullptr ? const_cast<std::byte*>(constant->data()) : addresses_[view.buffer];
    bound.data += view.offset.evaluate(bindings_) * width;
  }
  Device host;
  return copyToHost(bound, constant != nullptr ? host : device_);
}

// Each state goes back and forth between its result and the workspace, and ends in its result.
void Runner::launchScan(size_t step, const Launch& launch) {
  const auto& op = std::get<ops::Scan>(plan_.steps[step].op);
  const int64_t trips = launch.operands[op.states].shape[0];
  for (int64_t i = 0; trips == 0 && i < op.states; ++i) {
    const Tensor state = toHost(launch.operands[i], true);
    device_.upload(launch.results[i].data, state.data(), state.byteSize());
  }
  const auto sliceOf = [](const BoundView& view, int64_t trip) {
    const auto width = static_cast<int64_t>(bytesOf(view.element));
    return view.size() == 0 ? view.data : view.data + trip * view.strides[0] * width;
  };
  Runner& body = bodies_[step][0];
  for (size_t i = 0; i < launch.operands.size(); ++i) body.addresses_[i] = launch.operands[i].data;
  for (int64_t trip = 0; trip < trips; ++trip) {
    std::byte* spare = launch.workspace;
    for (int64_t i = 0; i < std::ssize(launch.results); ++i) {
      std::byte*& output = body.addresses_[body.plan_.outputBuffers[i]];
      if (i >= op.states) {
        output = sliceOf(launch.results[i], trip);
        continue;
      }
      if (trip > 0) body.addresses_[i] = output;
      output = (trips - trip) % 2 == 1 ? launch.results[i].data : spare;
      spare += alignedSize(bytesIn(launch.results[i]));
    }
    for (int64_t i = op.states; i < op.states + op.scanned; ++i)
      body.addresses_[i] = sliceOf(launch.operands[i], trip);
    body.resolveViews(body.stages_[0]);
    body.launchKernels(body.stages_[0]);
  }
}

void Runner::runDynamicStep(size_t index) {
  const Step& step = plan_.steps[index];
  // An operand's memory lasts until the run ends, which is not long enough for a container's item.
  const bool mayBorrow = isControlFlow(step.op);
  std::vector<Tensor> operands;
  for (const View& view : step.operands) {
    operands.push_back(view.type.container != Container::None
                           ? held_[view.buffer]
                           : toHost(views_[firstViews_[index] + operands.size()], mayBorrow));
  }
  const auto runBody = [&](size_t body, std::span<const Tensor> inputs) {
    return bodies_[index][body].runInStages(inputs, bindings_);
  };
  const std::vector<Tensor> results =
      withErrorContext([&] { return step.origin->describe(); },
                       [&] {
                         return isControlFlow(step.op)
                                    ? runControlFlow(step.op, operands, bindings_, runBody)
                                    : program_->fallback(substitute(step.op, bindings_), operands);
                       });
  bindResults(*step.origin, results, bindings_);
  for (size_t i = 0; i < results.size(); ++i) {
    const size_t buffer = step.results[i].buffer;
    Tensor& result = held_[buffer] = results[i];
    addresses_[buffer] = device_.sharesHostMemory() ? result.data() : nullptr;
    if (device_.sharesHostMemory() || result.size() == 0) continue;
    separateMemory_[buffer] = device_.allocate(result.byteSize());
    addresses_[buffer] = separateMemory_[buffer].get();
    device_.upload(addresses_[buffer], result.data(), result.byteSize());
  }
}

// The view must be dense.
Tensor Runner::toHost(const BoundView& view, bool mayBorrow) const {
  Extents shape(view.shape.begin(), view.shape.begin() + view.rank);
  if (mayBorrow && device_.sharesHostMemory())
    return Tensor::borrow(view.element, std::move(shape), view.data);
  Tensor copy(view.element, std::move(shape));
  if (copy.size() > 0) device_.download(copy.data(), view.data, copy.byteSize());
  return copy;
}

Launch Runner::launchOf(size_t index, std::byte* workspace) const {
  const Step& step = plan_.steps[index];
  const std::span<const BoundView> views = std::span(views_).subspan(firstViews_[index]);
  return {views.first(step.operands.size()),
          views.subspan(step.operands.size(), step.results.size()), bindings_, workspace, device_};
}

bool Runner::hasNoWork(const Launch& launch) {
  return std::all_of(launch.results.begin(), launch.results.end(),
                     [](const BoundView& view) { return view.size() == 0; });
}

size_t Runner::bytesIn(const BoundView& view) { return view.size() * bytesOf(view.element); }

}  // namespace mir
