#include "kernels/elementwise.h"
#include "kernels/indexing.h"
#include "kernels/kernels.h"
#include "kernels/sort.h"
#include "mir/ir/functions.h"

namespace mir::cuda {
namespace {

// The data and the updates. The indices follow.
constexpr size_t kFixedOperands = 2;

Source sourceOf(std::string_view file, const Step& step) {
  return indexingSource(file, 1, std::span(step.operands).subspan(kFixedOperands));
}

// Counts the positions of the indices, as the offsets of a view without data.
BoundView positionsOf(const Indexing& indexing) {
  const BoundView once = denseLike(indexing.pickedOnce(), ElementType::U8);
  return indexing.asPicked(withoutAxes(once, indexing.end(), once.rank - indexing.end()));
}

// It copies the data, and leaves the updates to a subclass.
class ScatterKernel : public QueuedKernel {
 public:
  ScatterKernel(const ops::Scatter& op, const Step& step)
      : QueuedKernel(step), axis_(op.axis), copy_({}, step.results[0].type.element, 0) {}

 private:
  virtual void enqueueUpdates(Queue queue, const Indexing& all) const = 0;

  void enqueue(Queue queue, const Launch& launch) const final {
    copy_.enqueue(queue, launch.results[0], launch.operands[0], {});
    const Indexing all = {.data = launch.results[0],
                          .picked = launch.operands[1],
                          .indices = launch.operands.subspan(kFixedOperands),
                          .axis = axis_};
    if (all.picked.size() > 0) enqueueUpdates(queue, all);
  }

  int axis_;
  ElementwisePass copy_;
};

class ReplacingScatter : public ScatterKernel {
 public:
  ReplacingScatter(const ops::Scatter& op, const Step& step, ElementType element)
      : ScatterKernel(op, step),
        kernel_(sourceOf("scatter", step).type("T", bitsTypeOf(element))) {}

 private:
  enum class Phase : int64_t { Clear, Claim, Write };

  void enqueueUpdates(Queue queue, const Indexing& all) const override {
    const int64_t cells = elementCount(std::span(all.data.shape).subspan(all.axis, all.count()));
    std::byte* winners = queue.scratch(cells * sizeof(uint64_t));
    for (const Phase phase : {Phase::Clear, Phase::Claim, Phase::Write}) {
      const BoundView updates = phase == Phase::Write ? all.picked : all.pickedOnce();
      const Indexing indexing = {
          .data = all.data, .picked = updates, .indices = all.indices, .axis = all.axis};
      BoundView data = indexing.dataAsPicked();
      data.shape = updates.shape;
      Arguments arguments;
      const Rows rows = indexing.addTo(arguments, {updates, data, positionsOf(indexing)},
                                       kernel_.width(), queue, step());
      arguments.add(winners, phase);
      queue.launch(kernel_, gridOverPacks(rows), arguments);
    }
  }

  GeneratedKernel kernel_;
};

// It sorts, because atomic sums would round differently on each run.
class ReducingScatter : public ScatterKernel {
 public:
  ReducingScatter(const ops::Scatter& op, const Step& step, ElementType element)
      : ScatterKernel(op, step),
        locate_(sourceOf("locate_updates", step)),
        sort_(ElementType::I64, /*largestFirst=*/false),
        combine_(Source({"combine_updates"}, 1)
                     .type("T", element)
                     .function("combine", combinerOf(op.kind), element)) {}

 private:
  void enqueueUpdates(Queue queue, const Indexing& all) const override {
    const BoundView once = all.pickedOnce();
    const BoundView targets = queue.scratch(denseLike(once, ElementType::I64));
    const BoundView sources = queue.scratch(denseLike(once, ElementType::I64));
    const BoundView sorted = queue.scratch(denseLike(once, ElementType::I64));
    enqueueLocating(queue, {all.data, once, all.indices, all.axis}, targets, sources);
    sort_.enqueue(queue, *flattenedFrom(sorted, 0), *flattenedFrom(targets, 0));

    BoundView updates = all.picked;
    for (int i = all.axis; i < all.end(); ++i) updates.strides[i] = 0;
    Arguments arguments;
    const Rows rows = arguments.addLayout({all.dataAsPicked(), updates, positionsOf(all)});
    arguments.add(sorted.data, targets.data, sources.data, once.size());
    queue.launch(combine_, gridOverPacks(rows), arguments);
  }

  void enqueueLocating(const Queue& queue, const Indexing& once, const BoundView& targets,
                       const BoundView& sources) const {
    Arguments arguments;
    const Rows rows =
        once.addTo(arguments, {targets, sources, once.picked}, locate_.width(), queue, step());
    queue.launch(locate_, gridOverPacks(rows), arguments);
  }

  GeneratedKernel locate_;
  SortPass sort_;
  GeneratedKernel combine_;
};

}  // namespace

std::unique_ptr<QueuedKernel> makeKernel(const ops::Scatter& op, const Step& step) {
  const ElementType element = step.results[0].type.element;
  if (op.reduces) return std::make_unique<ReducingScatter>(op, step, element);
  return std::make_unique<ReplacingScatter>(op, step, element);
}

}  // namespace mir::cuda
