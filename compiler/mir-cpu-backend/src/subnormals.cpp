#include "subnormals.h"

#include "mir/support/denormals.h"

namespace mir::cpu {
namespace {

class FlushingBoundKernel final : public BoundKernel {
 public:
  explicit FlushingBoundKernel(std::unique_ptr<BoundKernel> inner) : inner_(std::move(inner)) {}

  size_t workspaceBytes() const override { return inner_->workspaceBytes(); }
  bool dependsOnViewsAlone() const override { return inner_->dependsOnViewsAlone(); }
  void run(const Launch& launch) override {
    const DenormalScope scope(/*flushes=*/true);
    inner_->run(launch);
  }

 private:
  std::unique_ptr<BoundKernel> inner_;
};

class FlushingKernel final : public Kernel {
 public:
  explicit FlushingKernel(KernelPointer inner) : inner_(std::move(inner)) {}

  std::unique_ptr<BoundKernel> bind(const Launch& launch) const override {
    std::unique_ptr<BoundKernel> bound = inner_->bind(launch);
    return bound ? std::make_unique<FlushingBoundKernel>(std::move(bound)) : nullptr;
  }
  size_t workspaceBytes(const Launch& launch) const override {
    return inner_->workspaceBytes(launch);
  }
  bool readsOperand(size_t index) const override { return inner_->readsOperand(index); }
  void run(const Launch& launch) const override {
    const DenormalScope scope(/*flushes=*/true);
    inner_->run(launch);
  }

 private:
  KernelPointer inner_;
};

}  // namespace

KernelPointer flushingIfDecayed(KernelPointer kernel, const std::optional<Weights>& weights) {
  if (!weights || !weights->haveDecayed()) return kernel;
  return std::make_unique<FlushingKernel>(std::move(kernel));
}

}  // namespace mir::cpu
