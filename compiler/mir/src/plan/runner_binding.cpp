// What a Runner does when the symbols change: bind the views, and lay out the memory.

#include <algorithm>
#include <numeric>

#include "ir/requirements.h"
#include "mir/ir/op_traits.h"
#include "mir/plan/memory_plan.h"
#include "mir/support/format.h"
#include "mir/support/memory.h"
#include "plan/runner.h"

namespace mir {
namespace {

using Kind = Buffer::Kind;

size_t addBytes(size_t total, size_t bytes) {
  size_t sum = 0;
  if (__builtin_add_overflow(total, alignedSize(bytes), &sum)) fail("the tensors are too large");
  return sum;
}

}  // namespace

Runner::Runner(const Program& program, Device& device, bool isInPlace)
    : program_(program.compiled_),
      plan_(program_->plan),
      device_(device),
      isInPlace_(isInPlace),
      stages_(1),
      bodies_(plan_.steps.size()),
      ownedAddresses_(plan_.buffers.size()),
      separateMemory_(plan_.buffers.size()),
      held_(plan_.isStaged ? plan_.buffers.size() : 0),
      slotOffsets_(plan_.slotCount) {
  for (size_t i = 0; i < plan_.steps.size(); ++i) {
    const Step& step = plan_.steps[i];
    firstViews_.push_back(symbolic_.size());
    for (const View& view : step.operands) symbolic_.push_back(&view);
    for (const Program& body : program_->bodies[i])
      bodies_[i].emplace_back(body, device, !isDynamic(step.op));
    if (isDynamic(step.op)) {
      stages_.push_back({.firstStep = i + 1, .endStep = i + 1});
    } else {
      for (const View& view : step.results) symbolic_.push_back(&view);
      ++stages_.back().endStep;
    }
  }
  firstViews_.push_back(symbolic_.size());
  views_.resize(symbolic_.size());
  viewOffsets_.resize(symbolic_.size());
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    stages_[plan_.buffers[i].stage].buffers.push_back(i);
    addresses_.push_back(const_cast<std::byte*>(program_->constants[i].get()));
  }
}

void Runner::bind(const Bindings& bindings) {
  bindings_ = bindings;
  bindStage(stages_[0]);
}

void Runner::releaseMemory() {
  for (Stage& stage : stages_) {
    stage.boundTo.reset();
    stage.arena.reset();
  }
  std::fill(separateMemory_.begin(), separateMemory_.end(), nullptr);
  for (std::vector<Runner>& bodies : bodies_) {
    for (Runner& body : bodies) body.releaseMemory();
  }
}

void Runner::bindStage(Stage& stage) {
  if (stage.boundTo == bindings_) return;
  stage.boundTo.reset();
  bindViews(stage);
  bindScans(stage);
  device_.wantsSeparateBuffers() ? allocateSeparately(stage) : layOutArena(stage);
  for (const size_t i : stage.buffers) {
    if (isOwned(plan_.buffers[i])) addresses_[i] = ownedAddresses_[i];
  }
  writeTables(stage);
  stage.boundTo = bindings_;
}

size_t Runner::endView(const Stage& stage) const {
  return firstViews_[std::min(stage.endStep + 1, plan_.steps.size())];
}

void Runner::bindViews(const Stage& stage) {
  for (size_t i = firstViews_[stage.firstStep]; i < endView(stage); ++i) {
    const View& view = *symbolic_[i];
    views_[i] = bindView(view, bindings_);
    const bool isEmpty = elementCount(std::span(views_[i].shape).first(views_[i].rank)) == 0;
    const auto width = static_cast<int64_t>(bytesOf(view.type.element));
    viewOffsets_[i] = isEmpty ? 0 : view.offset.evaluate(bindings_) * width;
  }
}

void Runner::bindScans(Stage& stage) {
  stage.needsHost = false;
  for (size_t step = stage.firstStep; step < stage.endStep; ++step) {
    if (program_->isFallback[step]) stage.needsHost = true;
    const auto* scan = std::get_if<ops::Scan>(&plan_.steps[step].op);
    if (scan == nullptr) continue;
    const bool hasTrips = launchOf(step, nullptr).operands[scan->states].shape[0] > 0;
    Runner& body = bodies_[step][0];
    if (hasTrips) {
      checkRequirements(body.graph(), bindings_);
      body.bind(bindings_);
    }
    if (!hasTrips || body.stages_[0].needsHost) stage.needsHost = true;
  }
}

// Whether the runner provides the buffer's memory. For the caller's tensors that is a place to
// stage them on the device, or to keep an output until its shape is known.
bool Runner::isOwned(const Buffer& buffer) const {
  if (buffer.kind == Kind::Scratch || buffer.kind == Kind::Table) return true;
  if (buffer.kind == Kind::Constant || buffer.kind == Kind::Held || isInPlace_) return false;
  if (buffer.kind == Kind::Output && plan_.isStaged) return true;
  const auto isThis = [&](const MemoryPlan::Cache& cache) {
    return buffer.kind == Kind::Input && cache.input == buffer.index;
  };
  return !device_.sharesHostMemory() &&
         std::none_of(plan_.caches.begin(), plan_.caches.end(), isThis);
}

size_t Runner::workspaceBytes(const Stage& stage) const {
  size_t most = 0;
  for (size_t step = stage.firstStep; step < stage.endStep; ++step) {
    const Launch launch = launchOf(step, nullptr);
    if (hasNoWork(launch)) continue;
    size_t bytes = 0;
    if (const auto* scan = std::get_if<ops::Scan>(&plan_.steps[step].op)) {
      for (const BoundView& state : launch.results.first(scan->states))
        bytes = addBytes(bytes, bytesIn(state));
    } else {
      bytes = program_->kernels[step]->workspaceBytes(launch);
    }
    most = std::max(most, bytes);
  }
  return most;
}

// The arena holds the slots, then the buffers that last the whole run, then the workspace.
void Runner::layOutArena(Stage& stage) {
  // No other stage uses these slots, and they lie in a row.
  size_t firstSlot = plan_.slotCount;
  size_t endSlot = 0;
  for (const size_t i : stage.buffers) {
    if (plan_.buffers[i].kind != Kind::Scratch) continue;
    firstSlot = std::min(firstSlot, plan_.buffers[i].index);
    endSlot = std::max(endSlot, plan_.buffers[i].index + 1);
  }
  const auto slots = std::span(slotOffsets_).first(endSlot).subspan(std::min(firstSlot, endSlot));
  std::fill(slots.begin(), slots.end(), 0);
  size_t lastingBytes = 0;
  for (const size_t i : stage.buffers) {
    const Buffer& buffer = plan_.buffers[i];
    if (!isOwned(buffer)) continue;
    const size_t bytes = buffer.bytes.evaluate(bindings_);
    if (buffer.kind == Kind::Scratch) {
      slotOffsets_[buffer.index] = std::max(slotOffsets_[buffer.index], bytes);
    } else {
      lastingBytes = addBytes(lastingBytes, bytes);
    }
  }
  size_t offset = 0;
  for (size_t& slot : slots) {
    const size_t bytes = std::exchange(slot, offset);
    offset = addBytes(offset, bytes);
  }

  size_t total = addBytes(addBytes(offset, lastingBytes), workspaceBytes(stage));
  if (!stage.arena || total > stage.arenaBytes) {
    // A decoder needs a little more at each step, and shouldn't reallocate at each.
    constexpr size_t kMostHeadroom = size_t{64} << 20;
    if (stage.arena) total += std::min(total / 4, kMostHeadroom);
    stage.arena.reset();
    stage.arena = device_.allocate(total);
    stage.arenaBytes = total;
  }

  for (const size_t i : stage.buffers) {
    const Buffer& buffer = plan_.buffers[i];
    if (buffer.kind == Kind::Scratch) {
      ownedAddresses_[i] = stage.arena.get() + slotOffsets_[buffer.index];
    } else if (isOwned(buffer)) {
      ownedAddresses_[i] = stage.arena.get() + offset;
      offset += alignedSize(buffer.bytes.evaluate(bindings_));
    }
  }
  stage.workspace = stage.arena.get() + offset;
}

void Runner::allocateSeparately(Stage& stage) {
  for (const size_t i : stage.buffers) {
    if (!isOwned(plan_.buffers[i])) continue;
    separateMemory_[i] = device_.allocate(plan_.buffers[i].bytes.evaluate(bindings_));
    ownedAddresses_[i] = separateMemory_[i].get();
  }
  stage.arena = device_.allocate(workspaceBytes(stage));
  stage.workspace = stage.arena.get();
}

void Runner::writeTables(const Stage& stage) {
  for (const size_t i : stage.buffers) {
    if (plan_.buffers[i].kind != Kind::Table) continue;
    const Operation& source = *plan_.buffers[i].source;
    Tensor table(source.result().element(), evaluate(source.result().shape(), bindings_));
    if (const auto* dims = source.as<ops::Dims>()) {
      for (int64_t k = 0; k < table.size(); ++k)
        table.set(k, Scalar::ofInteger(dims->values[k].evaluate(bindings_)));
    } else {
      std::iota(table.elements<int64_t>().begin(), table.elements<int64_t>().end(), 0);
    }
    device_.upload(ownedAddresses_[i], table.data(), table.byteSize());
  }
}

}  // namespace mir
