#include "runnable.h"

#include <algorithm>

#include "mir/interpreter.h"
#include "mir/support/format.h"

namespace mir {
namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  const std::less<> before;
  return a.byteSize() > 0 && b.byteSize() > 0 && before(a.data(), b.data() + b.byteSize()) &&
         before(b.data(), a.data() + a.byteSize());
}

}  // namespace

// A context whose run throws is dropped, with its memory.
void Runnable::withContext(const auto& use) {
  Turns taken = takeContext();
  if (taken.empty()) taken.push_back({.context = Context(*program_)});
  use(taken.front().context);
  giveBack(taken);
}

Runnable::Turns Runnable::takeContext() {
  Turns taken;
  const std::scoped_lock lock(mutex_);
  if (!idle_.empty()) taken.splice(taken.end(), idle_, idle_.begin());
  return taken;
}

Runnable::Turns Runnable::giveBack(Turns& taken) {
  // After a burst of callers, the contexts that only the burst needed go one by one.
  constexpr uint64_t kRunsToWaitForEach = 16;
  Turns stale;
  const std::scoped_lock lock(mutex_);
  ++runs_;
  taken.front().lastRun = runs_;
  idle_.splice(idle_.begin(), taken);
  if (runs_ - idle_.back().lastRun > kRunsToWaitForEach * idle_.size())
    stale.splice(stale.end(), idle_, std::prev(idle_.end()));
  return stale;
}

std::vector<Tensor> Runnable::run(std::span<const Tensor> inputs, bool keepsOutputsOnDevice) {
  std::vector<Tensor> outputs;
  if (program_) {
    withContext([&](Context& context) {
      outputs = keepsOutputsOnDevice ? context.runOnDevice(inputs) : context.run(inputs);
    });
  } else {
    outputs = interpret(interpreted_, inputs);
  }
  // A container's items may be the caller's inputs, or weights that are mapped read-only.
  for (Tensor& output : outputs) {
    if (output.container() != Container::None) output = output.clone();
  }
  return outputs;
}

void Runnable::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  const std::vector<NamedValue>& declared = graph().outputs();
  if (outputs.size() != declared.size())
    fail("the model has {} outputs, but {} were given", declared.size(), outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto overlaps = [&](const Tensor& other) { return overlap(outputs[i], other); };
    if (std::any_of(inputs.begin(), inputs.end(), overlaps) ||
        std::any_of(outputs.data(), &outputs[i], overlaps)) {
      fail("output {} overlaps an input or another output", quote(declared[i].name));
    }
  }
  if (program_) return withContext([&](Context& context) { context.run(inputs, outputs); });

  const std::vector<Tensor> results = interpret(interpreted_, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (results[i].container() != Container::None)
      fail("output {} is a container, which can't be written in place", quote(declared[i].name));
    if (outputs[i].isOnDevice() || outputs[i].type() != results[i].type()) {
      fail("output {} has type {}, but {} on the host is needed", quote(declared[i].name),
           outputs[i].type().toString(), results[i].type().toString());
    }
    std::copy_n(results[i].data(), results[i].byteSize(), outputs[i].data());
  }
}

void Runnable::releaseMemory() {
  Turns freed;
  const std::scoped_lock lock(mutex_);
  freed.swap(idle_);
}

}  // namespace mir
