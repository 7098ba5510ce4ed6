#include "kernels/linear.h"

#include "kernels/kernels.h"
#include "mir/ops/traits.h"

namespace mir::cuda {
namespace {

// The two matrices. The epilogue's operands follow.
constexpr size_t kFixedOperands = 2;

class FullyConnectedKernel : public QueuedKernel {
 public:
  FullyConnectedKernel(const ops::FullyConnected& op, const Step& step)
      : QueuedKernel(step),
        scale_(op.scale),
        linear_(step.operands[0].type.element, step.operands[1].type.element, op.epilogue,
                step.operands.size() - kFixedOperands) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const Product product = {.result = launch.results[0],
                             .a = launch.operands[0],
                             .b = launch.operands[1],
                             .scale = scale_};
    linear_.enqueue(queue, product, launch.operands.subspan(kFixedOperands));
  }

  double scale_;
  LinearPass linear_;
};

}  // namespace

LinearPass::LinearPass(ElementType a, ElementType b, const Formula& epilogue, size_t extras)
    : raw_(rawElementOf(ops::FullyConnected{}, a)), matmul_(a, b, raw_) {
  std::array<int, 2> addends = {};
  Formula rest = epilogue;
  splits_.emplace_back(addends, rest, raw_, extras);
  if (!isFloat(raw_)) return;
  for (int& addend : addends) {
    const std::optional<PeeledCall> add = peel(rest, Function::Add);
    if (!add) break;
    addend = add->operand;
    rest = add->rest;
    splits_.emplace_back(addends, rest, raw_, extras);
  }
}

void LinearPass::enqueue(Queue queue, const Product& product,
                         std::span<const BoundView> extras) const {
  Product raw = product;
  if (product.result.element != raw_) raw.result = queue.scratch(denseLike(product.result, raw_));
  enqueueProduct(queue, raw, extras).rest.enqueue(queue, product.result, raw.result, extras);
}

const LinearPass::Split& LinearPass::enqueueProduct(const Queue& queue, const Product& product,
                                                    std::span<const BoundView> extras) const {
  for (size_t i = splits_.size() - 1; i > 0; --i) {
    Addends addends = {};
    for (size_t j = 0; j < i; ++j) addends[j] = &extras[splits_[i].addends[j] - 1];
    if (Matmul::tryEnqueueFused(queue, product, addends)) return splits_[i];
  }
  matmul_.enqueue(queue, product);
  return splits_[0];
}

std::unique_ptr<QueuedKernel> makeKernel(const ops::FullyConnected& op, const Step& step) {
  if (!isSupported(op.epilogue)) return nullptr;
  return std::make_unique<FullyConnectedKernel>(op, step);
}

}  // namespace mir::cuda
