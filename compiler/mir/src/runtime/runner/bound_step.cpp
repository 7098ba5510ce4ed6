#include "runtime/runner/bound_step.h"

#include <algorithm>

#include "mir/support/format.h"
#include "runtime/fallback_kernel.h"
#include "runtime/runner/control_flow.h"

namespace mir {
namespace {

// A dense copy, on the host, of what any view of the plan holds now.
Tensor readView(const Frame& frame, const View& view) {
  const BufferPlace& place = frame.buffers[view.buffer];
  if (view.type.container != Container::None) return place.held.value_or(Tensor());
  // A constant is on the device only if a kernel reads it there.
  const Tensor* constant = frame.plan().constantBehind(view);
  BoundView bound = bindView(view, frame.bindings);
  if (bound.size() > 0) {
    const auto width = static_cast<int64_t>(bytesOf(bound.element));
    bound.data = constant != nullptr ? const_cast<std::byte*>(constant->data()) : place.address;
    bound.data += view.offset.evaluate(frame.bindings) * width;
  }
  Device host;
  return copyToHost(bound, constant != nullptr ? host : frame.device());
}

}  // namespace

BoundViews::BoundViews(Frame& frame, std::span<const View> operands, std::span<const View> results)
    : operandCount_(operands.size()) {
  // The symbolic fields point into it, so it must never grow again.
  bound_.reserve(operands.size() + results.size());
  for (const View& view : operands) add(view, frame.extents);
  for (const View& view : results) add(view, frame.extents);
}

void BoundViews::add(const View& view, ExtentTable& extents) {
  sources_.push_back({.buffer = view.buffer, .offset = extents.add(view.offset)});
  BoundView& bound = bound_.emplace_back();
  bound.element = view.type.element;
  bound.rank = static_cast<int>(view.type.rank());
  for (int axis = 0; axis < bound.rank; ++axis) {
    track(bound.shape[axis], view.type.shape[axis], extents);
    track(bound.strides[axis], view.strides[axis], extents);
  }
}

void BoundViews::track(int64_t& field, const Dim& dim, ExtentTable& extents) {
  if (const std::optional<int64_t> constant = dim.constant()) {
    field = *constant;
  } else {
    symbolicFields_.push_back({&field, extents.add(dim)});
  }
}

bool BoundViews::bind(Frame& frame) {
  bool hasChanged = false;
  const auto update = [&](int64_t& field, int64_t value) {
    if (field != value) hasChanged = true;
    field = value;
  };
  for (const auto& [field, value] : symbolicFields_) update(*field, frame.valueOf(value));
  for (size_t i = 0; i < bound_.size(); ++i) {
    Source& source = sources_[i];
    BoundView& bound = bound_[i];
    bound.data = nullptr;
    const bool isEmpty = elementCount(std::span(bound.shape).first(bound.rank)) == 0;
    const auto width = static_cast<int64_t>(bytesOf(bound.element));
    update(source.byteOffset, isEmpty ? 0 : frame.valueOf(source.offset) * width);
  }
  return hasChanged;
}

void BoundViews::resolve(const Frame& frame) {
  for (size_t i = 0; i < bound_.size(); ++i) {
    std::byte* base = frame.buffers[sources_[i].buffer].address;
    bound_[i].data = base != nullptr ? base + sources_[i].byteOffset : nullptr;
  }
}

BoundStep::BoundStep(Frame& frame, size_t index)
    : frame_(frame),
      index_(index),
      origin_(*frame.plan().steps[index].origin),
      views_(frame, frame.plan().steps[index].operands, frame.plan().steps[index].results),
      kernel_(frame.program.steps[index].kernel.get()) {
  if (const auto* scan = std::get_if<ops::Scan>(&frame.plan().steps[index].op))
    loop_ = std::make_unique<ScanLoop>(*scan, frame.program.steps[index].bodies[0], frame.executor);
}

BoundStep::BoundStep(BoundStep&&) noexcept = default;
BoundStep::~BoundStep() = default;

size_t BoundStep::bind() {
  // If binding the views throws, nothing is left that fitted the old ones.
  std::unique_ptr<BoundKernel> earlier = std::move(boundKernel_);
  const bool viewsChanged = views_.bind(frame_);
  if (earlier && earlier->dependsOnViewsAlone() && !viewsChanged) {
    boundKernel_ = std::move(earlier);
    return boundKernel_->workspaceBytes();
  }
  earlier.reset();
  const Launch launch = launchWith(nullptr);
  hasWork_ = std::any_of(launch.results.begin(), launch.results.end(),
                         [](const BoundView& view) { return view.size() > 0; });
  if (loop_) return loop_->bind(launch);
  if (!hasWork_) return 0;
  return withErrorContext([&] { return origin_.describe(); }, [&] { return bindKernel(launch); });
}

size_t BoundStep::bindKernel(const Launch& launch) {
  boundKernel_ = kernel_->bind(launch);
  return boundKernel_ ? boundKernel_->workspaceBytes() : kernel_->workspaceBytes(launch);
}

void BoundStep::launch(std::byte* workspace) {
  views_.resolve(frame_);
  const auto launchIt = [&] {
    if (!hasWork_) return;
    withErrorContext([&] { return origin_.describe(); }, [&] { run(launchWith(workspace)); });
  };
  if (frame_.executor.observer == nullptr) {
    launchIt();
  } else {
    observeStep(frame_, index_, launchIt);
  }
}

void BoundStep::run(const Launch& launch) {
  if (boundKernel_) {
    boundKernel_->run(launch);
  } else if (loop_) {
    loop_->run(launch);
  } else {
    kernel_->run(launch);
  }
}

bool BoundStep::needsHost() const {
  return loop_ ? loop_->needsHost() : frame_.program.steps[index_].isFallback;
}

void BoundStep::appendSignature(std::vector<int64_t>& signature) const {
  if (loop_) loop_->appendSignature(signature);
}

Launch BoundStep::launchWith(std::byte* workspace) const {
  return {.operands = views_.operands(),
          .results = views_.results(),
          .bindings = frame_.bindings,
          .workspace = workspace,
          .device = frame_.device()};
}

void observeStep(const Frame& frame, size_t step, const std::function<void()>& launch) {
  const auto launchAndWait = [&] {
    launch();
    frame.device().finish();
  };
  (*frame.executor.observer)({.plan = frame.plan(),
                              .index = step,
                              .isFallback = frame.program.steps[step].isFallback,
                              .bindings = frame.bindings,
                              .run = launchAndWait,
                              .read = [&](const View& view) { return readView(frame, view); }});
}

}  // namespace mir
