// A whole backend for a make-believe accelerator, with memory, a queue and kernels of its own.
// Its memory is scrambled and its queue runs late, so results are right only if MIR keeps to the
// contracts of Device and Kernel.
#pragma once

#include <mir/backend.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>

#include "strided.h"

namespace app {

inline constexpr std::byte kFlippedBits{0x5A};
inline constexpr Encoding kOnAccelerator = {0x5A5A5A5A};
inline constexpr size_t kPromisedAlignment = 256;

class QueuedKernel;

/// A launch that outlives its call.
struct Job {
  const QueuedKernel* kernel = nullptr;
  std::array<BoundView, kMaxFormulaOperands + 1> operands = {};
  BoundView result = {};
  std::byte* workspace = nullptr;
};

class QueuedKernel : public Kernel {
 public:
  void run(const Launch& launch) const override;
  virtual void perform(const Job& job) const = 0;

 protected:
  virtual void amend(Job& /*job*/, const Bindings& /*bindings*/) const {}
};

class Accelerator : public Device {
 public:
  static inline int jobsDone = 0;

  Accelerator() {
    queue_.reserve(kMostJobs);
    recording_.reserve(kMostJobs);
  }

  bool sharesHostMemory() const override { return false; }

  std::shared_ptr<std::byte> allocate(size_t bytes) override {
    constexpr std::align_val_t kAlignment{kPromisedAlignment};
    auto* memory = static_cast<std::byte*>(::operator new(bytes, kAlignment));
    std::fill_n(memory, bytes, std::byte{0});
    return {memory, [](std::byte* each) { ::operator delete(each, kAlignment); }};
  }
  void upload(std::byte* to, const std::byte* from, size_t bytes) override {
    transfer(to, from, bytes);
  }
  void download(std::byte* to, const std::byte* from, size_t bytes) override {
    transfer(to, from, bytes);
  }

  void execute(std::span<const int64_t> signature,
               const std::function<void()>& launchAll) override {
    if (signature.empty()) return launchAll();
    finish();
    if (std::equal(signature.begin(), signature.end(), recorded_.begin(), recorded_.end())) {
      queue_ = recording_;
      return;
    }
    launchAll();
    recorded_.assign(signature.begin(), signature.end());
    recording_ = queue_;
  }

  void finish() override {
    for (const Job& job : queue_) job.kernel->perform(job);
    jobsDone += static_cast<int>(queue_.size());
    queue_.clear();
  }

  void enqueue(const Job& job) { queue_.push_back(job); }

 private:
  static constexpr size_t kMostJobs = 256;

  void transfer(std::byte* to, const std::byte* from, size_t bytes) {
    finish();
    for (size_t i = 0; i < bytes; ++i) to[i] = from[i] ^ kFlippedBits;
  }

  std::vector<Job> queue_;
  std::vector<Job> recording_;
  std::vector<int64_t> recorded_;
};

inline void QueuedKernel::run(const Launch& launch) const {
  Job job = {.kernel = this, .result = launch.results[0], .workspace = launch.workspace};
  CHECK(launch.operands.size() <= job.operands.size());
  std::copy(launch.operands.begin(), launch.operands.end(), job.operands.begin());
  amend(job, launch.bindings);
  dynamic_cast<Accelerator&>(launch.device).enqueue(job);
}

class QueuedElementwise : public QueuedKernel {
 public:
  explicit QueuedElementwise(Formula formula) : formula_(std::move(formula)) {}

  void perform(const Job& job) const override {
    Position position = {};
    const auto operand = [&](int index) {
      const BoundView& view = job.operands[index];
      return kOnAccelerator.load(view.data, distanceTo(view, position));
    };
    do {
      const float value = computeFormula(formula_, operand);
      kOnAccelerator.store(job.result.data, distanceTo(job.result, position), value);
    } while (stepForward(position, job.result));
  }

 private:
  Formula formula_;
};

/// Keeps a constant second operand, and gathers the raw products in its workspace.
class QueuedProduct : public QueuedKernel {
 public:
  QueuedProduct(ops::FullyConnected op, const Step& step, const Plan& plan) : op_(std::move(op)) {
    if (const Tensor* weights = plan.constantBehind(step.operands[1]))
      weights_.emplace(step.operands[1], *weights);
  }

  size_t workspaceBytes(const Launch& launch) const override {
    return launch.results[0].size() * sizeof(float);
  }
  bool readsOperand(size_t index) const override { return index != 1 || !weights_; }

  void perform(const Job& job) const override {
    CHECK(reinterpret_cast<uintptr_t>(job.workspace) % kPromisedAlignment == 0);
    Position position = {};
    for (int64_t i = 0; i < job.result.size(); ++i) {
      kOnAccelerator.store(job.workspace, i, scaledDot(job, position));
      stepForward(position, job.result);
    }
    for (int64_t i = 0; i < job.result.size(); ++i) {
      const float raw = kOnAccelerator.load(job.workspace, i);
      storeWithEpilogue(op_.epilogue, raw, job.operands, job.result, position, kOnAccelerator);
      stepForward(position, job.result);
    }
  }

 private:
  void amend(Job& job, const Bindings& bindings) const override {
    if (weights_) job.operands[1] = weights_->bind(bindings);
  }

  float scaledDot(const Job& job, const Position& position) const {
    const BoundView& a = job.operands[0];
    const BoundView& b = job.operands[1];
    const Encoding encodingOfB = weights_ ? Encoding() : kOnAccelerator;
    const int last = job.result.rank - 1;
    Position inA = position;
    Position inB = position;
    double sum = 0;
    for (int64_t k = 0; k < a.shape[last]; ++k) {
      inA[last] = k;
      inB[last - 1] = k;
      const double left = kOnAccelerator.load(a.data, distanceTo(a, inA));
      sum += left * encodingOfB.load(b.data, distanceTo(b, inB));
    }
    return static_cast<float>(op_.scale * sum);
  }

  ops::FullyConnected op_;
  std::optional<KeptWeights> weights_;
};

/// Along the last axis. It ignores strides, because its backend asks for dense rows.
class QueuedSoftmax : public QueuedKernel {
 public:
  void perform(const Job& job) const override {
    const int64_t width = job.result.shape[job.result.rank - 1];
    const auto input = [&](int64_t i) { return kOnAccelerator.load(job.operands[0].data, i); };
    for (int64_t start = 0; start < job.result.size(); start += width) {
      float largest = input(start);
      for (int64_t i = start; i < start + width; ++i) largest = std::max(largest, input(i));
      float total = 0;
      for (int64_t i = start; i < start + width; ++i) total += std::exp(input(i) - largest);
      for (int64_t i = start; i < start + width; ++i)
        kOnAccelerator.store(job.result.data, i, std::exp(input(i) - largest) / total);
    }
  }
};

class AcceleratorBackend : public Backend {
 public:
  std::string_view name() const override { return "accelerator"; }

  std::unique_ptr<Device> createDevice() const override { return std::make_unique<Accelerator>(); }

  std::optional<Axes> operandOrder(const Operation& operation, size_t /*operand*/,
                                   const View& view) const override {
    const Axes dense = rowMajorOrder(view.type.rank());
    if (operation.as<ops::Softmax>() == nullptr || view.isDense(dense)) return std::nullopt;
    return dense;
  }

  Axes resultOrder(const Operation& operation, Axes suggested) const override {
    if (operation.as<ops::Softmax>() == nullptr) return suggested;
    return rowMajorOrder(operation.result().rank());
  }

  std::unique_ptr<Kernel> compile(const Step& step, const Plan& plan) const override {
    if (!isAllFloat32(step)) return nullptr;
    if (const auto* op = std::get_if<ops::Elementwise>(&step.op)) {
      if (canCompute(op->formula)) return std::make_unique<QueuedElementwise>(op->formula);
    }
    if (const auto* op = std::get_if<ops::FullyConnected>(&step.op)) {
      if (canCompute(op->epilogue)) return std::make_unique<QueuedProduct>(*op, step, plan);
    }
    if (const auto* op = std::get_if<ops::Softmax>(&step.op)) {
      const bool isAlongRows = op->axis == step.results[0].type.rank() - 1;
      if (isAlongRows && !op->log) return std::make_unique<QueuedSoftmax>();
    }
    return nullptr;
  }

 private:
  static Axes rowMajorOrder(int64_t rank) {
    Axes order(rank);
    std::iota(order.begin(), order.end(), 0);
    return order;
  }
};

}  // namespace app
