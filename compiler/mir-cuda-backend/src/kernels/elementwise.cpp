#include "kernels/elementwise.h"

#include "kernels/kernels.h"

namespace mir::cuda {
namespace {

bool isCopy(const Formula& formula) {
  const std::span<const Instruction> code = formula.instructions();
  return code.empty() ||
         (code.size() == 1 && code[0].kind == Instruction::Kind::Operand && code[0].operand == 0);
}

Source sourceOf(std::string_view file, int width, const Formula& formula, ElementType raw,
                size_t extras) {
  constexpr size_t kFixedViews = 2;  // The result and the raw operand.
  Source source({file}, width);
  if (isCopy(formula)) return source.formula({}, bitsTypeOf(raw), kFixedViews, extras);
  return source.formula(formula, raw, kFixedViews, extras);
}

// The widest register sets the width, or a comparison of doubles would hold eight of each.
int widthOf(const Formula& formula, ElementType raw) {
  constexpr int kMostWideLanes = 4;
  int width = Source::widthFor(raw);
  for (const Instruction& instruction : formula.instructions()) {
    if (bytesOf(instruction.type) == sizeof(double)) width = std::min(width, kMostWideLanes);
  }
  return width;
}

class ElementwiseKernel : public QueuedKernel {
 public:
  ElementwiseKernel(const ops::Elementwise& op, const Step& step)
      : QueuedKernel(step),
        pass_(op.formula, step.operands[0].type.element, step.operands.size() - 1) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    pass_.enqueue(queue, launch.results[0], launch.operands[0], launch.operands.subspan(1));
  }

  ElementwisePass pass_;
};

}  // namespace

ElementwisePass::ElementwisePass(const Formula& formula, ElementType raw, size_t extras)
    : isEmpty_(formula.empty()),
      direct_(sourceOf("elementwise", widthOf(formula, raw), formula, raw, extras)),
      transposing_(sourceOf("transpose", 1, formula, raw, extras)) {}

void ElementwisePass::enqueue(const Queue& queue, const BoundView& result, const BoundView& raw,
                              std::span<const BoundView> extras) const {
  if (isEmpty_ && result.data == raw.data && result.strides == raw.strides) return;
  const Views views({result, raw}, extras);
  if (extras.empty() && tryEnqueueTransposing(queue, views)) return;
  Arguments arguments;
  const Rows rows = arguments.addLayout(views, direct_.width());
  queue.launch(direct_, gridOverPacks(rows), arguments);
}

bool ElementwisePass::tryEnqueueTransposing(const Queue& queue, Views views) const {
  constexpr int kTile = 32;
  views.simplify(views[0].rank);
  const int last = views[0].rank - 1;
  int down = last - 1;
  while (down >= 0 && views[1].strides[down] != 1) --down;
  if (down < 0 || views[0].strides[last] != 1 || std::abs(views[1].strides[last]) <= 1)
    return false;
  const int64_t rows = views[0].shape[down];
  const int64_t columns = views[0].shape[last];
  if (std::min(rows, columns) < kTile / 2) return false;

  const auto planesOf = [&](const BoundView& view) {
    return withoutAxes(withoutAxes(view, last, 1), down, 1);
  };
  Arguments arguments;
  arguments.addLayout({planesOf(views[0]), planesOf(views[1])});
  for (const BoundView& view : views) arguments.reach(view);
  arguments.add(rows, columns, views[0].strides[down], views[1].strides[last]);
  const int64_t tiles = ceilDivide(rows, kTile) * ceilDivide(columns, kTile);
  const Grid grid = {.blocks = planesOf(views[0]).size() * tiles,
                     .threadsX = kTile,
                     .threadsY = kBlockThreads / kTile};
  queue.launch(transposing_, grid, arguments);
  return true;
}

std::unique_ptr<QueuedKernel> makeKernel(const ops::Bitcast& /*op*/, const Step& step) {
  return std::make_unique<ElementwiseKernel>(ops::Elementwise{}, step);
}

std::unique_ptr<QueuedKernel> makeKernel(const ops::Elementwise& op, const Step& step) {
  if (step.operands.empty() || !isSupported(op.formula)) return nullptr;
  return std::make_unique<ElementwiseKernel>(op, step);
}

}  // namespace mir::cuda
