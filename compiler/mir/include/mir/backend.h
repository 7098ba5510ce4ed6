#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "mir/passes.h"
#include "mir/plan.h"

namespace mir {

/// A View with its symbols bound and its buffer placed.
struct BoundView {
  std::byte* data = nullptr;  ///< The element at index 0, in the device's memory.
  ElementType element = ElementType::F32;
  int rank = 0;
  std::array<int64_t, kMaxRank> shape = {};
  std::array<int64_t, kMaxRank> strides = {};

  int64_t size() const {
    int64_t count = 1;
    for (int axis = 0; axis < rank; ++axis) count *= shape[axis];
    return count;
  }
};

/// Leaves `data` null.
BoundView bindView(const View& view, const Bindings& bindings);

class Device;

/// The arguments of one step in one run. Steps whose results are all empty are never launched.
struct Launch {
  std::span<const BoundView> operands;
  std::span<const BoundView> results;
  const Bindings& bindings;
  std::byte* workspace;  ///< As much as the kernel asked for, aligned to 256 bytes.
  Device& device;
};

/// A kernel that has prepared itself for one shape. It belongs to one Context.
class BoundKernel {
 public:
  virtual ~BoundKernel() = default;

  virtual size_t workspaceBytes() const { return 0; }
  /// Must not allocate.
  virtual void run(const Launch& launch) = 0;
  /// True keeps it for a new shape that leaves the step's own views as they were. It must then
  /// depend on no symbol but through them.
  virtual bool dependsOnViewsAlone() const { return false; }
};

/// A compiled step. It is immutable, and may run on several threads at once.
class Kernel {
 public:
  virtual ~Kernel() = default;

  /// Called when a shape is bound, before any address is known: the turn to choose blocking or an
  /// algorithm, or to compile. The kernel and the launch's views outlive the result, and the views
  /// get their addresses before each run. Null leaves the step to the two functions below.
  virtual std::unique_ptr<BoundKernel> bind(const Launch& /*launch*/) const { return nullptr; }

  /// Called when a shape is bound, before any address is known.
  virtual size_t workspaceBytes(const Launch& /*launch*/) const { return 0; }
  /// Must not allocate.
  virtual void run(const Launch& launch) const = 0;
  /// False for an operand of which the kernel keeps a copy, such as packed weights.
  virtual bool readsOperand(size_t /*index*/) const { return true; }
};

/// A compiled step whose results' sizes depend on data, such as NonZero. It runs on the host, and
/// may do so on several threads at once.
class DynamicKernel {
 public:
  virtual ~DynamicKernel() = default;

  virtual std::vector<Tensor> run(std::span<const Tensor> operands) const = 0;
};

/// The memory and the queue of one Context. This base class is the host.
class Device {
 public:
  virtual ~Device() = default;

  /// Whether kernels can use the caller's tensors and the graph's constants where they lie.
  virtual bool sharesHostMemory() const { return true; }
  /// Aligned to 256 bytes. It may outlive the device.
  virtual std::shared_ptr<std::byte> allocate(size_t bytes);
  /// Both are ordered with the kernels, and the host's memory is free to use on return.
  virtual void upload(std::byte* to, const std::byte* from, size_t bytes);
  virtual void download(std::byte* to, const std::byte* from, size_t bytes);

  /// `count` runs of `bytes`, each of which starts a pitch after the one before.
  struct RowCopy {
    std::byte* to;
    size_t toPitch;
    const std::byte* from;
    size_t fromPitch;
    size_t count;
    size_t bytes;
  };
  /// Within the device's memory, and ordered with the kernels. By default it goes through the host.
  virtual void copyRows(const RowCopy& rows);

  /// Calls `launchAll`, or replays what an earlier call with an equal `signature` launched. The
  /// signature covers every extent and address, and is empty if some step needs the host.
  virtual void execute(std::span<const int64_t> /*signature*/,
                       const std::function<void()>& launchAll) {
    launchAll();
  }
  /// Ends a run: waits for the kernels, and throws any error that they found.
  virtual void finish() {}

  /// True gives each buffer an allocation of its own, so that a memory checker sees overruns.
  virtual bool wantsSeparateBuffers() const { return false; }
};

class Backend : public LayoutPolicy {
 public:
  virtual std::string_view name() const = 0;
  /// Rules of the backend's own, which a Program runs on a copy of its graph before it plans. They
  /// may rewrite the graph as any rule does, and choose a BackendAlgorithm for what they add.
  virtual std::vector<Rule> loweringRules() const { return {}; }
  /// Is asked about each PackedProduct, IntegerProduct and IntegerConv, and whatever calls Quantize
  /// or Dequantize. False has it rewritten as plainer operations.
  virtual bool runsQuantized(const Operation& /*operation*/) const { return false; }
  /// Null leaves the step to the evaluator.
  virtual std::unique_ptr<Kernel> compile(const Step& step, const Plan& plan) const = 0;
  /// Likewise.
  virtual std::unique_ptr<DynamicKernel> compileDynamic(const Step& /*step*/) const {
    return nullptr;
  }
  /// Whether it has a kernel for RaggedAttention, so that padded positions are worth leaving out.
  virtual bool skipsPadding() const { return false; }
  virtual std::unique_ptr<Device> createDevice() const { return std::make_unique<Device>(); }
};

}  // namespace mir
