#include "kernels/softmax.h"

#include "kernels/kernels.h"

namespace mir::cuda {
namespace {

// The result and the operand. The formula's views follow.
constexpr size_t kFixedViews = 2;

class SoftmaxKernel : public QueuedKernel {
 public:
  SoftmaxKernel(const ops::Softmax& op, const Step& step)
      : QueuedKernel(step), axis_(op.axis), pass_(step.results[0].type.element, {.log = op.log}) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    pass_.enqueue(queue, {launch.results[0], launch.operands[0]}, axis_);
  }

  int axis_;
  SoftmaxPass pass_;
};

}  // namespace

SoftmaxPass::SoftmaxPass(ElementType element, Options options, const Formula& before, size_t extras)
    : kernel_(Source({"rows", "softmax"}, Source::widthFor(element))
                  .constant("kLog", options.log)
                  .constant("kZeroNaN", options.zeroNaN)
                  .formula(before, element, kFixedViews, extras)) {}

void SoftmaxPass::enqueue(const Queue& queue, const Views& views, int axis) const {
  Arguments arguments;
  const Rows rows = arguments.addLayoutAlong(views, axis, kernel_.width());
  queue.launch(kernel_, gridOverHeldRows(rows), arguments);
}

std::unique_ptr<QueuedKernel> makeKernel(const ops::Softmax& op, const Step& step) {
  return std::make_unique<SoftmaxKernel>(op, step);
}

}  // namespace mir::cuda
