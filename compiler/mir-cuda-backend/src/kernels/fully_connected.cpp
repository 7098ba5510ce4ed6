#include <deque>

#include "kernels/elementwise.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "mir/ops/traits.h"

namespace mir::cuda {
namespace {

// The two matrices. The epilogue's operands follow.
constexpr size_t kFixedOperands = 2;

// One way to share an epilogue between cuBLASLt and a pass of our own.
struct Split {
  std::array<int, 2> addends = {};  // The epilogue's operands that cuBLASLt adds; 0 is none.
  bool hasRelu = false;
  Formula rest;
};

// From the one that leaves cuBLASLt nothing to the one that leaves it most.
std::vector<Split> splitsOf(const Formula& epilogue, ElementType raw) {
  Split split = {.rest = epilogue};
  std::vector<Split> splits = {split};
  if (!isFloat(raw)) return splits;
  for (int& addend : split.addends) {
    const std::optional<PeeledCall> add = peel(split.rest, Function::Add);
    if (!add) break;
    addend = add->operand;
    split.rest = add->rest;
    splits.push_back(split);
  }
  if (const std::optional<PeeledCall> relu = peel(split.rest, Function::Relu)) {
    split.hasRelu = true;
    split.rest = relu->rest;
    splits.push_back(split);
  }
  return splits;
}

class FullyConnectedKernel : public QueuedKernel {
 public:
  FullyConnectedKernel(const ops::FullyConnected& op, const Step& step)
      : QueuedKernel(step),
        scale_(op.scale),
        raw_(rawElementOf(op, step.operands[0].type.element)),
        matmul_(step.operands[0].type.element, step.operands[1].type.element, raw_),
        splits_(splitsOf(op.epilogue, raw_)) {
    for (const Split& split : splits_)
      rests_.emplace_back(split.rest, raw_, step.operands.size() - kFixedOperands);
  }

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const std::span<const BoundView> extras = launch.operands.subspan(kFixedOperands);
    const BoundView raw = result.element == raw_ ? result : queue.scratch(denseLike(result, raw_));
    const Product product = {
        .result = raw, .a = launch.operands[0], .b = launch.operands[1], .scale = scale_};
    const size_t chosen = enqueueProduct(queue, product, extras);
    rests_[chosen].enqueue(queue, result, raw, extras);
  }

  // Multiplies, with as much of the epilogue as cuBLASLt takes. Returns which split that is.
  size_t enqueueProduct(const Queue& queue, const Product& product,
                        std::span<const BoundView> extras) const {
    for (size_t i = splits_.size() - 1; i > 0; --i) {
      if (Matmul::tryEnqueueFused(queue, product, blasEpilogueOf(splits_[i], extras))) return i;
    }
    matmul_.enqueue(queue, product);
    return 0;
  }

  static BlasEpilogue blasEpilogueOf(const Split& split, std::span<const BoundView> extras) {
    BlasEpilogue epilogue = {.hasRelu = split.hasRelu};
    for (size_t i = 0; i < split.addends.size(); ++i) {
      if (split.addends[i] > 0) epilogue.addends[i] = &extras[split.addends[i] - 1];
    }
    return epilogue;
  }

  double scale_;
  ElementType raw_;
  Matmul matmul_;
  std::vector<Split> splits_;
  std::deque<ElementwisePass> rests_;
};

}  // namespace

std::unique_ptr<Kernel> makeKernel(const ops::FullyConnected& op, const Step& step) {
  if (!isSupported(op.epilogue)) return nullptr;
  return std::make_unique<FullyConnectedKernel>(op, step);
}

}  // namespace mir::cuda
