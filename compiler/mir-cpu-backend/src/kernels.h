#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "machine.h"

namespace mir::cpu {

using KernelPointer = std::unique_ptr<Kernel>;

/// A step to make a kernel for. Each of its element types has a lane, and any formula is supported.
struct Request {
  const Machine& machine;
  const Step& step;
  const Plan& plan;

  /// As it lies in memory.
  ElementType element(size_t operand) const { return step.operands[operand].type.element; }
  ElementType resultElement() const { return step.results[0].type.element; }
  /// The type of its first operand as the op sees it. Where this is float32, the op's own operands
  /// and its result may each be float16 in memory.
  ElementType declaredElement() const { return step.origin->operand(0).element(); }
  /// The operands from `first` on, which belong to its formula.
  std::span<const View> extras(size_t first) const {
    return std::span(step.operands).subspan(first);
  }
};

/// What a kernel needs of its first operand and its result. By default any strides will do.
struct Layout {
  /// The axis order of a copy to read in place of the view, or nothing if that will do.
  std::optional<Axes> (*orderOfOperand)(const Operation& operation, const View& view) = nullptr;
  /// Dense, as [batch, spatial..., channel].
  bool writesChannelsLast = false;
};

/// How the backend runs one kind of op. An op without a row is left to the interpreter.
struct KernelRow {
  size_t op;  ///< Its index in the variant Op.
  /// Null leaves this step to the interpreter.
  std::function<KernelPointer(const Request&)> make;
  Layout layout;
};

template <class T>
KernelRow kernelFor(KernelPointer (*make)(const T& op, const Request& request),
                    Layout layout = {}) {
  const auto makeForOp = [make](const Request& request) {
    return make(std::get<T>(request.step.op), request);
  };
  return {.op = Op(T{}).index(), .make = makeForOp, .layout = layout};
}

// Each file of kernels exports its table.
std::vector<KernelRow> attentionKernels();
std::vector<KernelRow> cacheKernels();
std::vector<KernelRow> convolutionKernels();
std::vector<KernelRow> elementwiseKernels();
std::vector<KernelRow> entropyKernels();
std::vector<KernelRow> fourierKernels();
std::vector<KernelRow> gatherSumKernels();
std::vector<KernelRow> indexingKernels();
std::vector<KernelRow> integerConvKernels();
std::vector<KernelRow> integerProductKernels();
std::vector<KernelRow> packedProductKernels();
std::vector<KernelRow> poolKernels();
std::vector<KernelRow> productKernels();
std::vector<KernelRow> reductionKernels();
std::vector<KernelRow> rowKernels();
std::vector<KernelRow> topKKernels();

inline constexpr std::array kKernelTables = {
    attentionKernels,   cacheKernels,    packedProductKernels, convolutionKernels,
    elementwiseKernels, indexingKernels, integerConvKernels,   integerProductKernels,
    poolKernels,        productKernels,  reductionKernels,     rowKernels,
    entropyKernels,     fourierKernels,  gatherSumKernels,     topKKernels};

/// A kernel that works out its loops, blocks and tasks when a shape is bound, so that a run only
/// follows them. A Schedule may refer to the launch's views, and has a member `workspaceBytes`.
template <class Schedule>
class ScheduledKernel : public Kernel {
 public:
  std::unique_ptr<BoundKernel> bind(const Launch& launch) const final {
    return std::make_unique<Bound>(*this, launch);
  }

  // For a caller that doesn't bind, such as another backend's kernel around this one.
  size_t workspaceBytes(const Launch& launch) const final {
    return schedule(launch).workspaceBytes;
  }
  void run(const Launch& launch) const final { follow(schedule(launch), launch); }

 private:
  /// The views have no addresses yet.
  virtual Schedule schedule(const Launch& launch) const = 0;
  virtual void follow(const Schedule& schedule, const Launch& launch) const = 0;
  /// Only if `schedule` never reads the launch's bindings.
  virtual bool dependsOnViewsAlone() const { return false; }

  class Bound final : public BoundKernel {
   public:
    Bound(const ScheduledKernel& kernel, const Launch& launch)
        : kernel_(kernel), schedule_(kernel.schedule(launch)) {}

    size_t workspaceBytes() const override { return schedule_.workspaceBytes; }
    bool dependsOnViewsAlone() const override { return kernel_.dependsOnViewsAlone(); }
    void run(const Launch& launch) override { kernel_.follow(schedule_, launch); }

   private:
    const ScheduledKernel& kernel_;
    Schedule schedule_;
  };
};

}  // namespace mir::cpu
