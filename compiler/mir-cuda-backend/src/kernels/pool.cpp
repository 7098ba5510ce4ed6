#include "kernels/pool.h"

#include "kernels/kernels.h"
#include "mir/ir/functions.h"

namespace mir::cuda {
namespace {

using ops::Pooling;

Source sourceOf(Pooling kind, ElementType element, size_t spatialAxes) {
  const bool isMax = kind == Pooling::Max;
  return Source({"window", "pool"}, 1)
      .type("T", element)
      .constant("kSpatial", spatialAxes)
      .constant("kIsMean", kind == Pooling::Mean || kind == Pooling::PaddedMean)
      .constant("kCountsPadding", kind == Pooling::PaddedMean)
      .value("identity", identityOf(isMax ? ops::Reduction::Max : ops::Reduction::Sum, element),
             element)
      .function("combine", isMax ? Function::Max : Function::Add, element);
}

class PoolKernel : public QueuedKernel {
 public:
  PoolKernel(const ops::Pool& op, const Step& step)
      : QueuedKernel(step), op_(op), pass_(op.kind, step.results[0].type.element, op.window) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const BoundView& x = launch.operands[0];
    BoundView planes = zeroStridedLike(result, x.element, x.data);
    std::copy_n(x.strides.begin(), 2, planes.strides.begin());
    Views windows = {result, planes};
    addCoordinates(windows, 2, op_.window.strides);
    pass_.enqueue(queue, windows, op_.kernel, x, launch.bindings);
  }

  const ops::Pool& op_;
  PoolPass pass_;
};

}  // namespace

void addCoordinates(Views& views, int first, std::span<const int64_t> steps) {
  for (size_t i = 0; i < steps.size(); ++i) {
    BoundView coordinate = zeroStridedLike(views[0], ElementType::U8, nullptr);
    coordinate.strides[first + i] = steps[i];
    views.add(coordinate);
  }
}

void addSpatialAxes(Arguments& arguments, const BoundView& x, const ops::Window& window,
                    const Bindings& bindings, int64_t firstLine) {
  for (int i = 0; i + 2 < x.rank; ++i) {
    const int64_t skipped = i == 0 ? firstLine * window.strides[0] : 0;
    arguments.add(x.shape[i + 2], byteStrideOf(x, i + 2),
                  window.padsBefore[i].evaluate(bindings) - skipped,
                  window.padsAfter[i].evaluate(bindings));
  }
}

PoolPass::PoolPass(Pooling kind, ElementType element, const ops::Window& window)
    : window_(window), kernel_(sourceOf(kind, element, window.strides.size())) {}

void PoolPass::enqueue(const Queue& queue, const Views& windows, std::span<const int64_t> kernel,
                       const BoundView& x, const Bindings& bindings, int64_t firstLine) const {
  Views taps({}, {});
  for (int i = 0; i + 2 < x.rank; ++i) {
    BoundView coordinate = {.element = ElementType::U8, .rank = static_cast<int>(kernel.size())};
    std::copy(kernel.begin(), kernel.end(), coordinate.shape.begin());
    coordinate.strides[i] = window_.dilations[i];
    taps.add(coordinate);
  }
  Arguments arguments;
  const Rows rows = arguments.addLayout(windows);
  arguments.addLayout(taps);
  addSpatialAxes(arguments, x, window_, bindings, firstLine);
  queue.launch(kernel_, Grid::overPacks(rows), arguments);
}

std::unique_ptr<Kernel> makeKernel(const ops::Pool& op, const Step& step) {
  const bool isKnown = op.kind == Pooling::Max || op.kind == Pooling::Sum ||
                       op.kind == Pooling::Mean || op.kind == Pooling::PaddedMean;
  if (!isKnown || op.kernel.size() > kMostSpatialAxes) return nullptr;
  return std::make_unique<PoolKernel>(op, step);
}

}  // namespace mir::cuda
