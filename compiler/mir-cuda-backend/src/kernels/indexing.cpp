#include "kernels/indexing.h"

#include "kernels/kernels.h"

namespace mir::cuda {
namespace {

class GatherKernel : public QueuedKernel {
 public:
  GatherKernel(const ops::Gather& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        axis_(op.axis),
        kernel_(
            indexingSource("gather", Source::widthFor(element), std::span(step.operands).subspan(1))
                .type("T", bitsTypeOf(element))) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const Indexing indexing = {.data = launch.operands[0],
                               .picked = launch.results[0],
                               .indices = launch.operands.subspan(1),
                               .axis = axis_};
    Arguments arguments;
    const Rows rows = indexing.addTo(arguments, {indexing.picked, indexing.dataAsPicked()},
                                     kernel_.width(), queue, step());
    queue.launch(kernel_, gridOverPacks(rows), arguments);
  }

  int axis_;
  GeneratedKernel kernel_;
};

}  // namespace

Source indexingSource(std::string_view file, int width, std::span<const View> indices) {
  int wideMask = 0;
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i].type.element == ElementType::I64) wideMask |= 1 << i;
  }
  return Source({"indices", file}, width)
      .constant("kIndices", std::ssize(indices))
      .constant("kWideIndices", wideMask);
}

BoundView Indexing::dataAsPicked() const {
  BoundView rest = withoutAxes(data, axis, count());
  for (int i = axis; i < end(); ++i) rest = withAxis(rest, i, picked.shape[i], 0);
  return rest;
}

BoundView Indexing::asPicked(const BoundView& index) const {
  BoundView spread = zeroStridedLike(picked, index.element, index.data);
  for (int i = 0; i < index.rank; ++i)
    spread.strides[end() - index.rank + i] = index.shape[i] == 1 ? 0 : index.strides[i];
  return spread;
}

BoundView Indexing::pickedOnce() const {
  BoundView once = picked;
  for (int i = 0; i < once.rank; ++i) {
    if (i < axis || i >= end()) once.shape[i] = 1;
  }
  return once;
}

Rows Indexing::addTo(Arguments& arguments, Views views, int width, const Queue& queue,
                     const Step& step) const {
  for (const BoundView& index : indices) views.add(asPicked(index));
  const Rows rows = arguments.addLayout(views, width);
  for (int i = axis; i < axis + count(); ++i) {
    arguments.add(data.shape[i], byteStrideOf(data, i));
    arguments.movePacksAlong(data, i);
  }
  arguments.add(queue.device().faultAddress(), step.origin);
  return rows;
}

std::unique_ptr<QueuedKernel> makeKernel(const ops::Gather& op, const Step& step) {
  return std::make_unique<GatherKernel>(op, step, step.results[0].type.element);
}

}  // namespace mir::cuda
