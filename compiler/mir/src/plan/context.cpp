#include <algorithm>
#include <numeric>

#include "mir/support/format.h"
#include "mir/support/memory.h"
#include "plan/compiled.h"

namespace mir {
namespace {

using Kind = Buffer::Kind;

size_t addBytes(size_t total, size_t bytes) {
  size_t sum = 0;
  if (__builtin_add_overflow(total, alignedSize(bytes), &sum)) fail("the tensors are too large");
  return sum;
}

}  // namespace

class Context::State {
 public:
  explicit State(std::shared_ptr<const Program::Compiled> program)
      : program_(std::move(program)),
        plan_(program_->plan),
        device_(program_->backend->createDevice()),
        bufferOffsets_(plan_.buffers.size()),
        addresses_(plan_.buffers.size()),
        slotOffsets_(plan_.slotCount) {
    for (const Step& step : plan_.steps) {
      firstViews_.push_back(symbolic_.size());
      for (const View& view : step.operands) symbolic_.push_back(&view);
      for (const View& view : step.results) symbolic_.push_back(&view);
    }
    views_.resize(symbolic_.size());
    viewOffsets_.resize(symbolic_.size());
  }

  const std::vector<Extents>& bind(std::span<const Tensor> inputs) {
    if (isBoundTo(inputs)) return outputShapes_;
    isBound_ = false;
    bindings_ = bindInputs(program_->graph, inputs);
    bindings_.set(kCapacitySymbol, capacity_);
    outputShapes_.clear();
    for (const NamedValue& output : program_->graph.outputs()) {
      outputShapes_.push_back(evaluate(output.value.shape(), bindings_));
    }
    bindViews();
    device_->wantsSeparateBuffers() ? allocateSeparately() : layOutArena();
    writeTables();
    inputShapes_.clear();
    for (const Tensor& input : inputs) inputShapes_.push_back(input.shape());
    isBound_ = true;
    return outputShapes_;
  }

  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    bind(inputs);
    checkOutputs(outputs);
    resolveAddresses(inputs, outputs);
    forEachStaged(Kind::Input, inputs, [&](std::byte* staged, size_t i) {
      device_->upload(staged, inputs[i].data(), inputs[i].byteSize());
    });
    device_->execute(signature(), [this] { launchAll(); });
    forEachStaged(Kind::Output, outputs, [&](std::byte* staged, size_t i) {
      device_->download(outputs[i].data(), staged, outputs[i].byteSize());
    });
    device_->finish();
  }

  const Graph& graph() const { return program_->graph; }
  bool hasCaches() const { return !plan_.caches.empty(); }
  Device& device() const { return *device_; }

  void setCapacity(int64_t capacity) {
    isBound_ = isBound_ && capacity == capacity_;
    capacity_ = capacity;
  }

  void releaseMemory() {
    isBound_ = false;
    arena_.reset();
    separateBuffers_.clear();
    arenaBytes_ = 0;
  }

 private:
  bool isBoundTo(std::span<const Tensor> inputs) const {
    if (!isBound_ || inputs.size() != inputShapes_.size()) return false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].shape() != inputShapes_[i] ||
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
      if (outputs[i].element() != value.element() || outputs[i].shape() != outputShapes_[i]) {
        fail("output {} has type {}, but {}{} is needed", quote(name), outputs[i].type().toString(),
             nameOf(value.element()), listOf(outputShapes_[i]));
      }
    }
  }

  void bindViews() {
    for (size_t i = 0; i < views_.size(); ++i) {
      const View& view = *symbolic_[i];
      views_[i] = bindView(view, bindings_);
      const bool isEmpty = elementCount(std::span(views_[i].shape).first(views_[i].rank)) == 0;
      const auto width = static_cast<int64_t>(bytesOf(view.type.element));
      viewOffsets_[i] = isEmpty ? 0 : view.offset.evaluate(bindings_) * width;
    }
  }

  // Whether the context provides the buffer's memory. For the caller's tensors that is a place to
  // stage them on the device.
  bool isOwned(const Buffer& buffer) const {
    if (buffer.kind == Kind::Scratch || buffer.kind == Kind::Table) return true;
    const auto isThis = [&](const Plan::Cache& cache) {
      return buffer.kind == Kind::Input && cache.input == buffer.index;
    };
    return buffer.kind != Kind::Constant && !device_->sharesHostMemory() &&
           std::none_of(plan_.caches.begin(), plan_.caches.end(), isThis);
  }

  size_t workspaceBytes() const {
    size_t bytes = 0;
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      const Launch launch = launchOf(step);
      if (!hasNoWork(launch))
        bytes = std::max(bytes, program_->kernels[step]->workspaceBytes(launch));
    }
    return bytes;
  }

  // The arena holds the slots, then the buffers that last the whole run, then the workspace.
  void layOutArena() {
    std::fill(slotOffsets_.begin(), slotOffsets_.end(), 0);
    for (const Buffer& buffer : plan_.buffers) {
      if (buffer.kind != Kind::Scratch) continue;
      size_t& bytes = slotOffsets_[buffer.index];
      bytes = std::max<size_t>(bytes, buffer.bytes.evaluate(bindings_));
    }
    size_t total = 0;
    for (size_t& slot : slotOffsets_) {
      const size_t bytes = std::exchange(slot, total);
      total = addBytes(total, bytes);
    }
    for (size_t i = 0; i < plan_.buffers.size(); ++i) {
      const Buffer& buffer = plan_.buffers[i];
      bufferOffsets_[i] = buffer.kind == Kind::Scratch ? slotOffsets_[buffer.index] : total;
      if (buffer.kind != Kind::Scratch && isOwned(buffer))
        total = addBytes(total, buffer.bytes.evaluate(bindings_));
    }
    reserve(addBytes(total, workspaceBytes()));
    workspace_ = arena_.get() + total;
  }

  void allocateSeparately() {
    separateBuffers_.clear();
    for (const Buffer& buffer : plan_.buffers) {
      separateBuffers_.push_back(
          isOwned(buffer) ? device_->allocate(buffer.bytes.evaluate(bindings_)) : nullptr);
    }
    arena_ = device_->allocate(workspaceBytes());
    workspace_ = arena_.get();
  }

  std::byte* ownedAddress(size_t buffer) const {
    return separateBuffers_.empty() ? arena_.get() + bufferOffsets_[buffer]
                                    : separateBuffers_[buffer].get();
  }

  void reserve(size_t bytes) {
    if (arena_ && bytes <= arenaBytes_) return;
    // A decoder needs a little more at each step, and shouldn't reallocate at each.
    constexpr size_t kMostHeadroom = size_t{64} << 20;
    if (arena_) bytes += std::min(bytes / 4, kMostHeadroom);
    releaseMemory();
    arena_ = device_->allocate(bytes);
    arenaBytes_ = bytes;
  }

  void writeTables() {
    for (size_t i = 0; i < plan_.buffers.size(); ++i) {
      if (plan_.buffers[i].kind != Kind::Table) continue;
      const Operation& source = *plan_.buffers[i].source;
      Tensor table(source.result().element(), evaluate(source.result().shape(), bindings_));
      if (const auto* dims = source.as<ops::Dims>()) {
        for (int64_t k = 0; k < table.size(); ++k)
          table.set(k, Scalar::ofInteger(dims->values[k].evaluate(bindings_)));
      } else {
        std::iota(table.elements<int64_t>().begin(), table.elements<int64_t>().end(), 0);
      }
      device_->upload(ownedAddress(i), table.data(), table.byteSize());
    }
  }

  void resolveAddresses(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
    for (size_t i = 0; i < plan_.buffers.size(); ++i) {
      const Buffer& buffer = plan_.buffers[i];
      const std::byte* address = isOwned(buffer) ? ownedAddress(i) : program_->constants[i].get();
      if (buffer.kind == Kind::Input || buffer.kind == Kind::Output) {
        const Tensor& tensor = (buffer.kind == Kind::Input ? inputs : outputs)[buffer.index];
        if (tensor.isOnDevice() && device_->sharesHostMemory()) {
          fail("the {} backend can't use a tensor that is on a device", program_->backend->name());
        }
        if (tensor.isOnDevice() || !isOwned(buffer)) address = tensor.data();
      }
      addresses_[i] = const_cast<std::byte*>(address);
    }
    for (size_t i = 0; i < views_.size(); ++i) {
      std::byte* base = addresses_[symbolic_[i]->buffer];
      views_[i].data = base != nullptr ? base + viewOffsets_[i] : nullptr;
    }
  }

  // Calls `move(address on the device, caller's index)` for the caller's tensors that are staged.
  void forEachStaged(Kind kind, std::span<const Tensor> tensors, const auto& move) const {
    for (size_t i = 0; i < plan_.buffers.size(); ++i) {
      const Buffer& buffer = plan_.buffers[i];
      if (buffer.kind == kind && isOwned(buffer) && !tensors[buffer.index].isOnDevice())
        move(addresses_[i], buffer.index);
    }
  }

  std::span<const int64_t> signature() {
    signature_.clear();
    const std::vector<bool>& isFallback = program_->isFallback;
    if (device_->sharesHostMemory() || std::count(isFallback.begin(), isFallback.end(), true) > 0)
      return {};
    for (const auto& [symbol, value] : bindings_) signature_.push_back(value);
    for (const std::byte* address : addresses_)
      signature_.push_back(reinterpret_cast<intptr_t>(address));
    signature_.push_back(reinterpret_cast<intptr_t>(workspace_));
    return signature_;
  }

  void launchAll() const {
    for (size_t step = 0; step < plan_.steps.size(); ++step) {
      const Launch launch = launchOf(step);
      if (hasNoWork(launch)) continue;
      withErrorContext([&] { return plan_.steps[step].origin->describe(); },
                       [&] { program_->kernels[step]->run(launch); });
    }
  }

  Launch launchOf(size_t index) const {
    const Step& step = plan_.steps[index];
    const std::span<const BoundView> views = std::span(views_).subspan(firstViews_[index]);
    return {views.first(step.operands.size()),
            views.subspan(step.operands.size(), step.results.size()), bindings_, workspace_,
            *device_};
  }

  static bool hasNoWork(const Launch& launch) {
    return std::all_of(launch.results.begin(), launch.results.end(),
                       [](const BoundView& view) { return view.size() == 0; });
  }

  std::shared_ptr<const Program::Compiled> program_;
  const Plan& plan_;
  std::unique_ptr<Device> device_;

  bool isBound_ = false;
  int64_t capacity_ = 0;
  Bindings bindings_;
  std::vector<Extents> inputShapes_;
  std::vector<Extents> outputShapes_;

  // By buffer, and by slot.
  std::vector<size_t> bufferOffsets_;
  std::vector<std::byte*> addresses_;
  std::vector<size_t> slotOffsets_;

  // The views of all steps in a row; `firstViews_` says where each step's begin.
  std::vector<size_t> firstViews_;
  std::vector<const View*> symbolic_;
  std::vector<BoundView> views_;
  std::vector<int64_t> viewOffsets_;

  std::shared_ptr<std::byte> arena_;
  size_t arenaBytes_ = 0;
  std::vector<std::shared_ptr<std::byte>> separateBuffers_;
  std::byte* workspace_ = nullptr;
  std::vector<int64_t> signature_;
};

Context::Context(Program program) : Context(std::move(program), 0) {
  if (state_->hasCaches()) fail("a program with ties runs through a Decoder, not a Context");
}

Context::Context(Program program, int64_t capacity)
    : state_(std::make_unique<State>(std::move(program.compiled_))) {
  setCapacity(capacity);
}

void Context::setCapacity(int64_t capacity) { state_->setCapacity(capacity); }
Device& Context::device() { return state_->device(); }

Context::Context(Context&&) noexcept = default;
Context& Context::operator=(Context&&) noexcept = default;
Context::~Context() = default;

const std::vector<Extents>& Context::bind(std::span<const Tensor> inputs) {
  return state_->bind(inputs);
}

void Context::run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
  state_->run(inputs, outputs);
}

std::vector<Tensor> Context::run(std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs;
  for (const Extents& shape : bind(inputs)) {
    outputs.emplace_back(state_->graph().outputs()[outputs.size()].value.element(), shape);
  }
  run(inputs, outputs);
  return outputs;
}

void Context::releaseMemory() { state_->releaseMemory(); }

}  // namespace mir
