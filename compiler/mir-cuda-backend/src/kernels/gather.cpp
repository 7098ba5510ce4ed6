#include "kernels/kernels.h"
#include "kernels/queue.h"

namespace mir::cuda {
namespace {

Source sourceOf(const Step& step) {
  const ElementType element = step.results[0].type.element;
  int wide = 0;
  for (size_t i = 1; i < step.operands.size(); ++i)
    wide |= step.operands[i].type.element == ElementType::I64 ? 1 << (i - 1) : 0;
  return Source({"gather"}, Source::widthFor(element))
      .type("T", bitsTypeOf(element))
      .constant("kIndices", std::ssize(step.operands) - 1)
      .constant("kWideIndices", wide);
}

class GatherKernel : public QueuedKernel {
 public:
  GatherKernel(const ops::Gather& op, const Step& step)
      : QueuedKernel(step), axis_(op.axis), kernel_(sourceOf(step)) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const BoundView& data = launch.operands[0];
    const std::span<const BoundView> indices = launch.operands.subspan(1);

    BoundView rest = withoutAxes(data, axis_, std::ssize(indices));
    for (int i = 0; i < indices[0].rank; ++i)
      rest = withAxis(rest, axis_ + i, indices[0].shape[i], 0);
    Views views = {result, rest};
    for (const BoundView& index : indices) {
      BoundView spread = stationaryLike(result, index.element, index.data);
      std::copy_n(index.strides.begin(), index.rank, spread.strides.begin() + axis_);
      views.add(spread);
    }

    Arguments arguments;
    const Rows rows = arguments.addLayout(views, kernel_.width());
    for (int i = 0; i < std::ssize(indices); ++i)
      arguments.add(data.shape[axis_ + i], byteStrideOf(data, axis_ + i));
    arguments.add(queue.device().faultAddress(), step().origin);
    queue.launch(kernel_, Grid::overPacks(rows), arguments);
  }

  int axis_;
  GeneratedKernel kernel_;
};

}  // namespace

std::unique_ptr<Kernel> makeKernel(const ops::Gather& op, const Step& step) {
  return std::make_unique<GatherKernel>(op, step);
}

}  // namespace mir::cuda
