#include "mir/decoder.h"

#include <algorithm>

#include "mir/plan/memory_plan.h"
#include "mir/runtime/stop_scope.h"
#include "mir/support/format.h"
#include "mir/support/strided.h"
#include "runtime/runner/stage_memory.h"

namespace mir {
namespace {

constexpr int64_t kLeastCapacity = 64;

// A short cache doubles. A long one is much of a decoder's memory, and grows by a quarter.
int64_t roomFor(int64_t length) {
  constexpr int64_t kLongestDoubled = 256;
  return length + std::max(length / 4, std::min(length, kLongestDoubled));
}

// The position among `caches` of the one whose `side` is `index`.
std::optional<size_t> findCache(const MemoryPlan& plan, size_t MemoryPlan::Cache::*side,
                                size_t index) {
  for (size_t tie = 0; tie < plan.caches.size(); ++tie) {
    if (plan.caches[tie].*side == index) return tie;
  }
  return std::nullopt;
}

// Empty caches whose other axes, such as the batch, agree with the inputs that aren't tied.
std::vector<Tensor> emptyCaches(const Program& program, std::span<const Tensor> inputs) {
  const std::vector<NamedValue>& declared = program.graph().inputs();
  Bindings bindings;
  size_t given = 0;
  for (size_t i = 0; i < declared.size(); ++i) {
    if (findCache(memoryOf(program.plan()), &MemoryPlan::Cache::input, i)) continue;
    const Extents& shape = inputs[given].shape();
    ++given;
    for (int64_t axis = 0; axis < std::min(declared[i].value.rank(), std::ssize(shape)); ++axis) {
      if (const auto symbol = declared[i].value.extent(axis).symbolName())
        bindings.set(*symbol, shape[axis]);
    }
  }
  std::vector<Tensor> caches;
  for (const MemoryPlan::Cache& cache : memoryOf(program.plan()).caches) {
    const NamedValue& past = declared[cache.input];
    Shape shape = past.value.shape();
    // A model may name an extent, such as a head's width, that only what it appends tells.
    const Shape& present = program.graph().outputs()[cache.output].value.shape();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (present[axis].isConstant()) shape[axis] = present[axis];
    }
    shape[cache.axis] = 0;
    caches.emplace_back(past.value.element(),
                        withErrorContext([&] { return "the cache " + quote(past.name); },
                                         [&] { return evaluate(shape, bindings); }));
  }
  return caches;
}

}  // namespace

Decoder::Decoder(Program program) : program_(std::move(program)), context_(program_, 0) {
  if (memoryOf(program_.plan()).caches.empty()) fail("a Decoder needs a program with ties");
}

std::vector<Tensor> Decoder::run(std::span<const Tensor> inputs) {
  const Graph& graph = program_.graph();
  const MemoryPlan& plan = memoryOf(program_.plan());
  const size_t expected = graph.inputs().size() - plan.caches.size();
  if (inputs.size() != expected)
    fail("the model has {} inputs that aren't tied, but {} were given", expected, inputs.size());
  if (length_ == 0) setCaches(emptyCaches(program_, inputs));

  const std::vector<Extents> shapes = context_.bind(withCaches(inputs));
  const int64_t length = shapes[plan.caches[0].output][plan.caches[0].axis];
  for (const MemoryPlan::Cache& cache : plan.caches) {
    if (shapes[cache.output][cache.axis] != length)
      fail("the caches must all grow by the same amount");
  }
  if (length > capacity_) grow(roomFor(length));

  std::vector<Tensor> outputs;
  std::vector<Tensor> untied;
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (const std::optional<size_t> tie = findCache(plan, &MemoryPlan::Cache::output, i)) {
      outputs.push_back(handle(*tie, length));
    } else {
      untied.emplace_back(graph.outputs()[i].value.element(), shapes[i]);
      outputs.push_back(untied.back());
    }
  }
  context_.run(withCaches(inputs), outputs);
  length_ = length;
  return untied;
}

std::vector<Tensor> Decoder::run(std::span<const Tensor> inputs, const StopCheck& shouldStop) {
  const StopScope stoppable(shouldStop);
  return run(inputs);
}

void Decoder::rewind(int64_t length) {
  if (length < 0 || length > length_)
    fail("a cache of length {} can't be rewound to {}", length_, length);
  // The next run makes new caches, which needn't be as large as the largest ever was.
  if (length == 0 && length_ > 0) capacity_ = std::min(capacity_, 2 * length_);
  length_ = length;
}

Tensor Decoder::cache(size_t tie) {
  if (tie >= storage_.size()) fail("there is no cache {} yet", tie);
  const Tensor held = handle(tie, length_);
  Tensor whole(held.element(), storage_[tie].shape);
  context_.device().download(whole.data(), held.data(), whole.byteSize());
  Tensor result(held.element(), held.shape());
  copyStrided(held.shape(), bytesOf(held.element()), whole.data(), denseStrides(whole.shape()),
              result.data(), denseStrides(held.shape()));
  return result;
}

void Decoder::setCaches(std::span<const Tensor> caches) {
  const std::vector<MemoryPlan::Cache>& ties = memoryOf(program_.plan()).caches;
  if (caches.size() != ties.size())
    fail("the program has {} caches, but {} were given", ties.size(), caches.size());
  for (size_t tie = 0; tie < ties.size(); ++tie) {
    const auto& [name, value] = program_.graph().inputs()[ties[tie].input];
    const Tensor& given = caches[tie];
    if (given.isOnDevice() || given.element() != value.element() ||
        std::ssize(given.shape()) != value.rank() ||
        given.shape()[ties[tie].axis] != caches[0].shape()[ties[0].axis]) {
      fail("the cache {} must be a {} on the host, as long as the others", quote(name),
           value.type().toString());
    }
  }
  const int64_t length = caches[0].shape()[ties[0].axis];
  store(caches, std::max({length, capacity_, kLeastCapacity}));
  length_ = length;
}

std::vector<Tensor> Decoder::withCaches(std::span<const Tensor> inputs) {
  const MemoryPlan& plan = memoryOf(program_.plan());
  std::vector<Tensor> all;
  size_t given = 0;
  for (size_t i = 0; i < program_.graph().inputs().size(); ++i) {
    if (const std::optional<size_t> tie = findCache(plan, &MemoryPlan::Cache::input, i)) {
      all.push_back(handle(*tie, length_));
    } else {
      all.push_back(inputs[given]);
      ++given;
    }
  }
  return all;
}

Decoder::Storage Decoder::allocate(size_t tie, Extents shape, int64_t capacity) {
  const MemoryPlan::Cache& cache = memoryOf(program_.plan()).caches[tie];
  const ElementType element = program_.graph().inputs()[cache.input].value.element();
  shape[cache.axis] = capacity;
  const size_t bytes = elementCount(shape) * bytesOf(element);
  return {std::move(shape), allocateOn(context_.device(), bytes)};
}

void Decoder::store(std::span<const Tensor> caches, int64_t capacity) {
  std::vector<Storage> storage;
  for (const Tensor& cache : caches) {
    storage.push_back(allocate(storage.size(), cache.shape(), capacity));
    if (cache.size() == 0) continue;
    Tensor whole(cache.element(), storage.back().shape);
    copyStrided(cache.shape(), bytesOf(cache.element()), cache.data(), denseStrides(cache.shape()),
                whole.data(), denseStrides(whole.shape()));
    context_.device().upload(storage.back().memory.get(), whole.data(), whole.byteSize());
  }
  storage_ = std::move(storage);
  capacity_ = capacity;
  context_.setCapacity(capacity);
}

void Decoder::grow(int64_t capacity) {
  std::vector<Storage> storage;
  for (size_t tie = 0; tie < storage_.size(); ++tie)
    storage.push_back(allocate(tie, storage_[tie].shape, capacity));
  for (size_t tie = 0; tie < storage_.size(); ++tie) {
    const Tensor held = handle(tie, length_);
    if (held.size() == 0) continue;
    const int64_t axis = memoryOf(program_.plan()).caches[tie].axis;
    const size_t rows = elementCount(std::span(held.shape()).first(axis));
    const size_t positionBytes = held.byteSize() / rows / length_;
    context_.device().copyRows({.to = storage[tie].memory.get(),
                                .toPitch = capacity * positionBytes,
                                .from = held.data(),
                                .fromPitch = storage_[tie].shape[axis] * positionBytes,
                                .count = rows,
                                .bytes = length_ * positionBytes});
  }
  context_.device().finish();
  storage_ = std::move(storage);
  capacity_ = capacity;
  context_.setCapacity(capacity);
}

// The tensor has the cache's address and logical shape. Only the plan knows its true strides.
Tensor Decoder::handle(size_t tie, int64_t length) {
  const MemoryPlan::Cache& cache = memoryOf(program_.plan()).caches[tie];
  const ElementType element = program_.graph().inputs()[cache.input].value.element();
  Extents shape = storage_[tie].shape;
  shape[cache.axis] = length;
  const auto borrow =
      context_.device().sharesHostMemory() ? Tensor::borrow : Tensor::borrowFromDevice;
  return borrow(element, std::move(shape), storage_[tie].memory.get(), nullptr);
}

}  // namespace mir
