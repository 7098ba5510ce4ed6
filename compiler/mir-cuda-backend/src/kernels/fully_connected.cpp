#include <deque>

#include "kernels/elementwise.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "mir/ops/traits.h"

namespace mir::cuda {
namespace {

// One way to share an epilogue between cuBLASLt and a pass of our own.
struct Split {
  std::array<int, 2> addends = {};  // The epilogue's operands that cuBLASLt adds; 0 is none.
  bool hasRelu = false;
  Formula rest;
};

// From the one that leaves cuBLASLt nothing to the one that leaves it most.
std::vector<Split> splitsOf(const Formula& epilogue, ElementType raw) {
  std::vector<Split> splits = {{.rest = epilogue}};
  if (!isFloat(raw)) return splits;
  for (size_t i = 0; i < 2; ++i) {
    const std::optional<PeeledCall> add = peel(splits.back().rest, Function::Add);
    if (!add) break;
    splits.push_back({splits.back().addends, false, add->rest});
    splits.back().addends[i] = add->operand;
  }
  if (const std::optional<PeeledCall> relu = peel(splits.back().rest, Function::Relu))
    splits.push_back({splits.back().addends, true, relu->rest});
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
      rests_.emplace_back(split.rest, raw_, step.operands.size() - 2);
  }

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const std::span<const BoundView> extras = launch.operands.subspan(2);
    const BoundView raw = result.element == raw_ ? result : queue.scratch(denseLike(result, raw_));
    const Product product = {raw, launch.operands[0], launch.operands[1], scale_};

    size_t chosen = splits_.size() - 1;
    while (chosen > 0 && !Matmul::enqueueFused(queue, product, finishOf(splits_[chosen], extras)))
      --chosen;
    if (chosen == 0) matmul_.enqueue(queue, product);
    rests_[chosen].enqueue(queue, result, raw, extras);
  }

  static Finish finishOf(const Split& split, std::span<const BoundView> extras) {
    Finish finish = {.hasRelu = split.hasRelu};
    for (size_t i = 0; i < split.addends.size(); ++i) {
      if (split.addends[i] > 0) finish.addends[i] = &extras[split.addends[i] - 1];
    }
    return finish;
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
