#include <algorithm>

#include "kernels/kernels.h"
#include "kernels/windows.h"
#include "mir/ir/functions.h"

namespace mir::cuda {
namespace {

using ops::Pooling;

Source sourceOf(const ops::Pool& op, ElementType element, int width) {
  const bool isMax = op.kind == Pooling::Max;
  return Source({"window", "pool"}, width)
      .type("T", element)
      .constant("kSpatial", std::ssize(op.kernel))
      .constant("kIsMean", op.kind == Pooling::Mean || op.kind == Pooling::PaddedMean)
      .constant("kCountsPadding", op.kind == Pooling::PaddedMean)
      .value("identity", identityOf(isMax ? ops::Reduction::Max : ops::Reduction::Sum, element),
             element)
      .function("combine", isMax ? Function::Max : Function::Add, element);
}

class PoolKernel : public QueuedKernel {
 public:
  PoolKernel(const ops::Pool& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        op_(op),
        kernel_(element, [&](int width) { return sourceOf(op, element, width); }) {}

 private:
  bool readsSymbols() const override { return hasSymbolicPadding(op_.window); }

  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const BoundView& x = launch.operands[0];
    BoundView planes = zeroStridedLike(result, x.element, x.data);
    std::copy_n(x.strides.begin(), 2, planes.strides.begin());
    Views windows = {result, planes};
    addCoordinates(windows, 2, op_.window.strides);
    BoundView taps = {.rank = x.rank, .shape = {1, 1}};
    std::copy(op_.kernel.begin(), op_.kernel.end(), taps.shape.begin() + 2);

    Arguments arguments;
    const auto [kernel, grid] =
        kernel_.prepare(arguments, windows, 1, {op_.window, launch.bindings, x, taps});
    queue.launch(kernel, grid, arguments);
  }

  const ops::Pool& op_;
  WindowKernel kernel_;
};

}  // namespace

std::unique_ptr<QueuedKernel> makeKernel(const ops::Pool& op, const Step& step) {
  const bool isKnown = op.kind == Pooling::Max || op.kind == Pooling::Sum ||
                       op.kind == Pooling::Mean || op.kind == Pooling::PaddedMean;
  if (!isKnown || op.kernel.size() > kMostSpatialAxes) return nullptr;
  return std::make_unique<PoolKernel>(op, step, step.results[0].type.element);
}

}  // namespace mir::cuda
