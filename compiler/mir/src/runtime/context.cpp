#include <algorithm>
#include <mutex>

#include "mir/dims/symbols.h"
#include "mir/ir/bools.h"
#include "mir/plan/memory_plan.h"
#include "mir/support/format.h"
#include "mir/support/idle_memory.h"
#include "runtime/output_pool.h"
#include "runtime/runner/runner.h"

namespace mir {

class Context::State {
 public:
  explicit State(const Program& program)
      : program_(program),
        device_(CompiledProgram::of(program).backend->createDevice()),
        executor_{*device_} {}

  // Meanwhile no other thread takes the memory away.
  decltype(auto) use(const auto& work) {
    const std::scoped_lock lock(idleMemory_);
    return work();
  }

  // What earlier runs have left may be too large for this one, and in its way.
  decltype(auto) useOrStartAfresh(const auto& work) {
    const std::scoped_lock lock(idleMemory_);
    const bool hadMemory = runner_.has_value();
    try {
      return work();
    } catch (const OutOfMemory&) {
      releaseMemory();
      if (!hadMemory) throw;
    }
    return work();
  }

  void endRun(std::span<const Tensor> outputs) {
    size_t heldBytes = executor_.arenaBytes;
    for (const OutputPool& pool : pools_) heldBytes += pool.idleBytes();
    // A pool's idle block serves the next run while the caller holds this one's.
    for (const Tensor& output : outputs) executor_.memoryUse.add(output.byteSize());
    if (executor_.memoryUse.endRun(heldBytes)) releaseMemory();
  }

  const std::vector<Extents>& bind(std::span<const Tensor> inputs) {
    if (isBoundTo(inputs)) return outputShapes_;
    isBound_ = false;
    Bindings bindings = bindInputs(graph(), inputs);
    bindSymbol(bindings, capacitySymbol_, capacity_);
    outputShapes_.clear();
    for (const auto& [name, value] : graph().outputs()) {
      const auto isKnown = [&](const Dim& extent) { return extent.isBoundBy(bindings); };
      if (value.type().container != Container::None ||
          !std::all_of(value.shape().begin(), value.shape().end(), isKnown)) {
        fail("the shape of output {} is not known until the model has run", quote(name));
      }
      outputShapes_.push_back(evaluate(value.shape(), bindings));
    }
    if (isStaged()) return outputShapes_;
    runner().bind(bindings);
    inputShapes_.clear();
    for (const Tensor& input : inputs) inputShapes_.push_back(input.shape());
    isBound_ = true;
    return outputShapes_;
  }

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    bind(inputs);
    checkOutputs(outputs);
    if (!isStaged()) return runner().run(inputs, outputs);
    const std::vector<Tensor> results = runner().runInStages(inputs, {});
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].isOnDevice()) {
        device_->upload(outputs[i].data(), results[i].data(), results[i].byteSize());
      } else {
        std::copy_n(results[i].data(), results[i].byteSize(), outputs[i].data());
      }
    }
    device_->finish();
  }

  // The outputs lie on `home` unless that is null.
  std::vector<Tensor> run(std::span<const Tensor> inputs, Device* home = nullptr) {
    pools_.resize(graph().outputs().size());
    if (isStaged()) return movedTo(home, runner().runInStages(inputs, {}));
    bind(inputs);
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < pools_.size(); ++i) {
      const ElementType element = graph().outputs()[i].value.element();
      outputs.push_back(pools_[i].take(element, outputShapes_[i], home));
    }
    runner().run(inputs, outputs);
    return outputs;
  }

  std::vector<Tensor> observe(std::span<const Tensor> inputs, const Observer& observer) {
    const auto detach = [](Executor* executor) { executor->observer = nullptr; };
    const std::unique_ptr<Executor, decltype(detach)> attached(&executor_, detach);
    executor_.observer = &observer;
    return run(inputs);
  }

  bool hasCaches() const { return !memoryOf(program_.plan()).caches.empty(); }
  Device& device() const { return *device_; }

  void setCapacity(int64_t capacity) {
    isBound_ = isBound_ && capacity == capacity_;
    capacity_ = capacity;
  }

  void releaseMemory() {
    isBound_ = false;
    pools_.clear();
    runner_.reset();
    executor_.arenaBytes = 0;
    executor_.memoryUse = {};
  }

 private:
  const Graph& graph() const { return *CompiledProgram::of(program_).lowered; }
  bool isStaged() const { return memoryOf(program_.plan()).isStaged; }

  Runner& runner() {
    if (!runner_) runner_.emplace(program_, executor_, Runner::Caller::Host);
    return *runner_;
  }

  std::vector<Tensor> movedTo(Device* home, std::vector<Tensor> outputs) {
    if (home == nullptr) return outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].container() != Container::None) continue;
      Tensor moved = pools_[i].take(outputs[i].element(), outputs[i].shape(), home);
      home->upload(moved.data(), outputs[i].data(), moved.byteSize());
      outputs[i] = std::move(moved);
    }
    home->finish();
    return outputs;
  }

  bool isBoundTo(std::span<const Tensor> inputs) const {
    if (!isBound_ || inputs.size() != inputShapes_.size()) return false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].shape() != inputShapes_[i] || inputs[i].container() != Container::None ||
          inputs[i].element() != graph().inputs()[i].value.element()) {
        return false;
      }
    }
    return true;
  }

  void checkOutputs(std::span<const Tensor> outputs) const {
    if (outputs.size() != outputShapes_.size()) {
      fail("the model has {} outputs, but {} were given", outputShapes_.size(), outputs.size());
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const auto& [name, value] = graph().outputs()[i];
      if (outputs[i].element() != value.element() || outputs[i].shape() != outputShapes_[i] ||
          outputs[i].container() != Container::None) {
        fail("output {} has type {}, but {}{} is needed", quote(name), outputs[i].type().toString(),
             nameOf(value.element()), listOf(outputShapes_[i]));
      }
    }
  }

  Program program_;
  std::unique_ptr<Device> device_;
  Executor executor_;
  std::optional<Runner> runner_;  // It holds all the memory of a run.
  bool isBound_ = false;
  SymbolId capacitySymbol_ = internSymbol(kCapacitySymbol);
  int64_t capacity_ = 0;
  std::vector<Extents> inputShapes_;
  std::vector<Extents> outputShapes_;
  std::vector<OutputPool> pools_;
  // Last, so that other threads see only a whole State.
  IdleMemory idleMemory_ = IdleMemory([this] { releaseMemory(); });
};

Context::Context(const Program& program) : Context(program, 0) {
  if (state_->hasCaches()) fail("a program with ties runs through a Decoder, not a Context");
}

Context::Context(const Program& program, int64_t capacity)
    : state_(std::make_unique<State>(program)) {
  setCapacity(capacity);
}

void Context::setCapacity(int64_t capacity) {
  state_->use([&] { state_->setCapacity(capacity); });
}
Device& Context::device() { return state_->device(); }

Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

const std::vector<Extents>& Context::bind(std::span<const Tensor> inputs) {
  return state_->useOrStartAfresh([&]() -> const auto& { return state_->bind(inputs); });
}

void Context::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  state_->useOrStartAfresh([&] {
    state_->run(CanonicalInputs(inputs).tensors(), outputs);
    state_->endRun(outputs);
  });
}

std::vector<Tensor> Context::run(std::span<const Tensor> inputs) {
  return state_->useOrStartAfresh([&] {
    std::vector<Tensor> outputs = state_->run(CanonicalInputs(inputs).tensors());
    state_->endRun(outputs);
    return outputs;
  });
}

std::vector<Tensor> Context::runOnDevice(std::span<const Tensor> inputs) {
  Device* home = device().sharesHostMemory() ? nullptr : &device();
  return state_->useOrStartAfresh([&] {
    std::vector<Tensor> outputs = state_->run(CanonicalInputs(inputs).tensors(), home);
    state_->endRun(outputs);
    return outputs;
  });
}

std::vector<Tensor> Context::observe(std::span<const Tensor> inputs, const Observer& observer) {
  return state_->use([&] { return state_->observe(CanonicalInputs(inputs).tensors(), observer); });
}

void Context::releaseMemory() {
  state_->use([&] { state_->releaseMemory(); });
}

}  // namespace mir
