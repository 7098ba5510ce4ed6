#include "kernels/elementwise.h"
#include "kernels/kernels.h"

namespace mir::cuda {
namespace {

Source sourceOf(std::string_view file, int width, ElementType element,
                std::span<const View> indices) {
  int wideMask = 0;
  for (size_t i = 0; i < indices.size(); ++i) {
    if (indices[i].type.element == ElementType::I64) wideMask |= 1 << i;
  }
  return Source({"indices", file}, width)
      .type("T", bitsTypeOf(element))
      .constant("kIndices", std::ssize(indices))
      .constant("kWideIndices", wideMask);
}

// What Gather and Scatter share. `picked` is the former's result and the latter's updates.
struct Indexing {
  const BoundView& data;
  const BoundView& picked;
  std::span<const BoundView> indices;
  int axis;

  int count() const { return std::ssize(indices); }
  // The axes of `picked` from `axis` up to this one are those of the indices.
  int end() const { return axis + picked.rank - data.rank + count(); }

  BoundView dataAsPicked() const {
    BoundView rest = withoutAxes(data, axis, count());
    for (int i = axis; i < end(); ++i) rest = withAxis(rest, i, picked.shape[i], 0);
    return rest;
  }

  BoundView asPicked(const BoundView& index) const {
    BoundView spread = zeroStridedLike(picked, index.element, index.data);
    for (int i = 0; i < index.rank; ++i)
      spread.strides[end() - index.rank + i] = index.shape[i] == 1 ? 0 : index.strides[i];
    return spread;
  }

  Rows addTo(Arguments& arguments, Views views, int width, const Queue& queue,
             const Step& step) const {
    for (const BoundView& index : indices) views.add(asPicked(index));
    const Rows rows = arguments.addLayout(views, width);
    for (int i = axis; i < axis + count(); ++i) arguments.add(data.shape[i], byteStrideOf(data, i));
    arguments.add(queue.device().faultAddress(), step.origin);
    return rows;
  }
};

class GatherKernel : public QueuedKernel {
 public:
  GatherKernel(const ops::Gather& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        axis_(op.axis),
        kernel_(sourceOf("gather", Source::widthFor(element), element,
                         std::span(step.operands).subspan(1))) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const Indexing indexing = {.data = launch.operands[0],
                               .picked = launch.results[0],
                               .indices = launch.operands.subspan(1),
                               .axis = axis_};
    Arguments arguments;
    const Rows rows = indexing.addTo(arguments, {indexing.picked, indexing.dataAsPicked()},
                                     kernel_.width(), queue, step());
    queue.launch(kernel_, Grid::overPacks(rows), arguments);
  }

  int axis_;
  GeneratedKernel kernel_;
};

class ScatterKernel : public QueuedKernel {
 public:
  ScatterKernel(const ops::Scatter& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        axis_(op.axis),
        copy_({}, element, 0),
        kernel_(sourceOf("scatter", 1, element, std::span(step.operands).subspan(2))) {}

 private:
  enum class Phase : int64_t { Clear, Claim, Write };

  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    copy_.enqueue(queue, result, launch.operands[0], {});
    const Indexing all = {.data = result,
                          .picked = launch.operands[1],
                          .indices = launch.operands.subspan(2),
                          .axis = axis_};
    if (all.picked.size() == 0) return;
    std::byte* winners = queue.scratch(
        elementCount(std::span(result.shape).subspan(axis_, all.count())) * sizeof(uint64_t));

    // The first two phases visit each position of the indices once.
    BoundView once = all.picked;
    for (int i = 0; i < once.rank; ++i) {
      if (i < axis_ || i >= all.end()) once.shape[i] = 1;
    }
    const BoundView positions =
        withoutAxes(denseLike(once, ElementType::U8), all.end(), once.rank - all.end());
    for (const Phase phase : {Phase::Clear, Phase::Claim, Phase::Write}) {
      const BoundView& updates = phase == Phase::Write ? all.picked : once;
      const Indexing indexing = {
          .data = result, .picked = updates, .indices = all.indices, .axis = axis_};
      BoundView data = indexing.dataAsPicked();
      data.shape = updates.shape;
      Arguments arguments;
      const Rows rows = indexing.addTo(arguments, {updates, data, indexing.asPicked(positions)},
                                       kernel_.width(), queue, step());
      arguments.add(winners, phase);
      queue.launch(kernel_, Grid::overPacks(rows), arguments);
    }
  }

  int axis_;
  ElementwisePass copy_;
  GeneratedKernel kernel_;
};

}  // namespace

std::unique_ptr<Kernel> makeKernel(const ops::Gather& op, const Step& step) {
  return std::make_unique<GatherKernel>(op, step, step.results[0].type.element);
}

std::unique_ptr<Kernel> makeKernel(const ops::Scatter& op, const Step& step) {
  if (op.reduces) return nullptr;
  return std::make_unique<ScatterKernel>(op, step, step.results[0].type.element);
}

}  // namespace mir::cuda
