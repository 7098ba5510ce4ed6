#include "runtime/runner/control_flow.h"

#include "ir/requirements.h"
#include "mir/ir/control_flow.h"
#include "mir/ops/traits.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"
#include "mir/support/memory.h"

namespace mir {
namespace {

size_t bytesIn(const BoundView& view) { return view.size() * bytesOf(view.element); }

// The view must be dense.
Tensor toHost(const BoundView& view, Device& device, bool mayBorrow) {
  Extents shape(view.shape.begin(), view.shape.begin() + view.rank);
  if (mayBorrow && device.sharesHostMemory())
    return Tensor::borrow(view.element, std::move(shape), view.data);
  Tensor copy(view.element, std::move(shape));
  if (copy.size() > 0) device.download(copy.data(), view.data, copy.byteSize());
  return copy;
}

std::byte* sliceOf(const BoundView& view, int64_t trip) {
  if (view.size() == 0) return view.data;
  return view.data + trip * view.strides[0] * static_cast<int64_t>(bytesOf(view.element));
}

}  // namespace

ScanLoop::ScanLoop(const ops::Scan& op, const Program& body, Executor& executor)
    : op_(op), body_(body, executor, Runner::Caller::Scan) {}

// The workspace holds a second copy of each state.
size_t ScanLoop::bind(const Launch& launch) {
  trips_ = launch.operands[op_.states].shape[0];
  if (trips_ > 0) {
    checkRequirements(*op_.body, launch.bindings);
    body_.bind(launch.bindings);
  }
  size_t bytes = 0;
  for (const BoundView& state : launch.results.first(op_.states))
    bytes = addAlignedBytes(bytes, bytesIn(state));
  return bytes;
}

// Each state goes back and forth between its result and the workspace, and ends in its result.
void ScanLoop::run(const Launch& launch) {
  if (trips_ == 0) return passStatesThrough(launch);
  for (size_t i = 0; i < launch.operands.size(); ++i) body_.input(i) = launch.operands[i].data;
  const StopCheck* stopCheck = currentStopCheck();
  for (int64_t trip = 0; trip < trips_; ++trip) {
    throwIfStopped(stopCheck);
    const bool writesResults = (trips_ - trip) % 2 == 1;
    std::byte* spare = launch.workspace;
    for (int64_t i = 0; i < op_.states; ++i) {
      if (trip > 0) body_.input(i) = body_.output(i);
      body_.output(i) = writesResults ? launch.results[i].data : spare;
      spare += alignedSize(bytesIn(launch.results[i]));
    }
    for (int64_t i = op_.states; i < op_.states + op_.scanned; ++i)
      body_.input(i) = sliceOf(launch.operands[i], trip);
    for (int64_t i = op_.states; i < std::ssize(launch.results); ++i)
      body_.output(i) = sliceOf(launch.results[i], trip);
    body_.launch(stopCheck);
  }
}

void ScanLoop::passStatesThrough(const Launch& launch) const {
  for (int64_t i = 0; i < op_.states; ++i) {
    const Tensor state = toHost(launch.operands[i], launch.device, /*mayBorrow=*/true);
    launch.device.upload(launch.results[i].data, state.data(), state.byteSize());
  }
}

DynamicStep::DynamicStep(Frame& frame, size_t index)
    : frame_(frame),
      index_(index),
      step_(frame.plan().steps[index]),
      operands_(frame, step_.operands, {}) {
  for (const Program& body : frame.program.steps[index].bodies)
    bodies_.emplace_back(body, frame.executor, Runner::Caller::Host);
}

void DynamicStep::run() {
  throwIfStopped();
  if (frame_.executor.observer == nullptr) {
    compute();
  } else {
    observeStep(frame_, index_, [this] { compute(); });
  }
}

void DynamicStep::compute() {
  const std::vector<Tensor> operands = readOperands();
  const Bindings& bindings = frame_.bindings;
  const auto runBody = [&](size_t body, std::span<const Tensor> inputs) {
    return bodies_[body].runInStages(inputs, bindings);
  };
  const DynamicKernel* kernel = frame_.program.steps[index_].dynamicKernel.get();
  const auto evaluateIt = [&] {
    if (isControlFlow(step_.op)) return runControlFlow(step_.op, operands, bindings, runBody);
    if (kernel != nullptr) return kernel->run(operands);
    return frame_.program.fallback(substitute(step_.op, bindings), operands);
  };
  const std::vector<Tensor> results =
      withErrorContext([&] { return step_.origin->describe(); }, evaluateIt);
  bindResults(*step_.origin, results, frame_.bindings);
  frame_.requirements.checkAfter(*step_.origin, frame_.bindings);
  for (size_t i = 0; i < results.size(); ++i)
    keepResult(results[i], frame_.buffers[step_.results[i].buffer]);
}

std::vector<Tensor> DynamicStep::readOperands() {
  operands_.resolve(frame_);
  // An operand's memory lasts until the run ends, which is not long enough for a container's item.
  const bool mayBorrow = isControlFlow(step_.op);
  std::vector<Tensor> operands;
  for (size_t i = 0; i < step_.operands.size(); ++i) {
    const View& view = step_.operands[i];
    if (view.type.container != Container::None) {
      operands.push_back(*frame_.buffers[view.buffer].held);
    } else {
      operands.push_back(toHost(operands_.operands()[i], frame_.device(), mayBorrow));
    }
  }
  return operands;
}

void DynamicStep::keepResult(const Tensor& result, BufferPlace& place) const {
  Device& device = frame_.device();
  place.held = result;
  if (device.sharesHostMemory()) {
    place.address = place.held->data();
  } else if (result.size() == 0) {
    place.address = nullptr;
  } else {
    place.allocation = allocateOn(device, result.byteSize());
    place.address = place.allocation.get();
    device.upload(place.address, result.data(), result.byteSize());
  }
}

}  // namespace mir
