#include <algorithm>

#include "kernels/kernels.h"
#include "mir/ir/functions.h"

namespace mir::cuda {
namespace {

using ops::Reduction;

std::optional<Function> functionOf(Reduction kind) {
  if (kind == Reduction::Sum || kind == Reduction::Mean) return Function::Add;
  if (kind == Reduction::Product) return Function::Mul;
  if (kind == Reduction::Min) return Function::Min;
  if (kind == Reduction::Max) return Function::Max;
  return std::nullopt;
}

// Integers are summed in 64 bits, so that a mean is right even if its sum overflows their type.
ElementType totalTypeOf(ElementType element) {
  if (isFloat(element)) return accumulatorOf(element);
  return element == ElementType::U64 ? element : ElementType::I64;
}

enum class Stage : uint8_t { Whole, IntoParts, OfParts };

Source sourceOf(Reduction kind, ElementType element, Stage stage) {
  const ElementType total = totalTypeOf(element);
  const ElementType operand = stage == Stage::OfParts ? total : element;
  return Source({"rows", "reduce"}, Source::widthFor(operand))
      .type("T", operand)
      .type("Total", total)
      .type("Result", stage == Stage::IntoParts ? total : element)
      .constant("kIsMean", kind == Reduction::Mean && stage != Stage::IntoParts)
      .value("identity", identityOf(kind, element), total)
      .function("combine", *functionOf(kind), total)
      .function("quotient", Function::Div, total);
}

// One launch: `kept` and `reduced` are the operand's two groups of axes.
struct Pass {
  BoundView kept;
  BoundView reduced;
  BoundView result;
  int parts = 1;
  int64_t partStride = 0;
};

class ReduceKernel : public QueuedKernel {
 public:
  ReduceKernel(const ops::Reduce& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        axes_(op.axes),
        whole_(sourceOf(op.kind, element, Stage::Whole)),
        intoParts_(sourceOf(op.kind, element, Stage::IntoParts)),
        ofParts_(sourceOf(op.kind, element, Stage::OfParts)) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    BoundView kept = launch.operands[0];
    BoundView reduced = kept;
    for (int axis = 0; axis < kept.rank; ++axis) {
      if (std::binary_search(axes_.begin(), axes_.end(), axis)) {
        kept.shape[axis] = 1;
      } else {
        reduced.shape[axis] = 1;
      }
    }
    const int64_t count = reduced.size();

    // A few long rows would leave most of the GPU idle, and make long chains of rounding.
    constexpr int64_t kLeastPart = 4096;
    constexpr int64_t kEnoughRows = 1 << 16;
    constexpr int64_t kMostParts = 1024;
    const int parts = std::min({count / kLeastPart, kEnoughRows / result.size(), kMostParts});
    if (parts < 2) {
      enqueuePass(queue, whole_, {.kept = kept, .reduced = reduced, .result = result}, count);
      return;
    }

    BoundView totals = denseLike(result, totalTypeOf(result.element));
    for (int64_t& stride : totals.strides) stride *= parts;
    const auto width = static_cast<int64_t>(bytesOf(totals.element));
    totals.data = queue.scratch(result.size() * parts * width);
    const Pass intoParts = {
        .kept = kept, .reduced = reduced, .result = totals, .parts = parts, .partStride = width};
    enqueuePass(queue, intoParts_, intoParts, count);

    const BoundView alongParts = {.data = totals.data,
                                  .element = totals.element,
                                  .rank = 1,
                                  .shape = {parts},
                                  .strides = {1}};
    enqueuePass(queue, ofParts_, {.kept = totals, .reduced = alongParts, .result = result}, count);
  }

  static int64_t leastStride(const BoundView& view) {
    int64_t least = INT64_MAX;
    for (int axis = 0; axis < view.rank; ++axis) {
      if (view.shape[axis] > 1) least = std::min(least, std::abs(view.strides[axis]));
    }
    return least;
  }

  static void enqueuePass(const Queue& queue, const GeneratedKernel& kernel, const Pass& pass,
                          int64_t count) {
    Arguments arguments;
    arguments.addLayout({pass.kept, pass.result});
    const Rows reduced = arguments.addLayout({pass.reduced}, kernel.width());
    for (int axis = 0; axis < pass.kept.rank; ++axis) arguments.movePacksAlong(pass.kept, axis);
    arguments.add(pass.partStride, count);
    Grid grid = gridOverRows({.count = pass.result.size(),
                              .packs = ceilDivide(reduced.count * reduced.packs, pass.parts),
                              .isContiguous = leastStride(pass.reduced) <= leastStride(pass.kept)});
    grid.blocksY = pass.parts;
    queue.launch(kernel, grid, arguments);
  }

  Axes axes_;
  GeneratedKernel whole_;
  GeneratedKernel intoParts_;
  GeneratedKernel ofParts_;
};

class CumulativeKernel : public QueuedKernel {
 public:
  CumulativeKernel(const ops::Cumulative& op, const Step& step, Function function,
                   ElementType element)
      : QueuedKernel(step),
        axis_(op.axis),
        kernel_(Source({"rows", "cumulative"}, 1)
                    .type("T", element)
                    .type("Total", totalTypeOf(element))
                    .value("identity", identityOf(op.kind, element), totalTypeOf(element))
                    .function("combine", function, totalTypeOf(element))) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    constexpr int kLeastRun = 8;
    Arguments arguments;
    const Rows rows =
        arguments.addLayoutAlong({launch.results[0], launch.operands[0]}, axis_, kLeastRun);
    queue.launch(kernel_, gridOverRows(rows), arguments);
  }

  int axis_;
  GeneratedKernel kernel_;
};

}  // namespace

std::unique_ptr<QueuedKernel> makeKernel(const ops::Cumulative& op, const Step& step) {
  const std::optional<Function> function = functionOf(op.kind);
  if (!function || op.kind == Reduction::Mean) return nullptr;
  return std::make_unique<CumulativeKernel>(op, step, *function, step.results[0].type.element);
}

std::unique_ptr<QueuedKernel> makeKernel(const ops::Reduce& op, const Step& step) {
  if (!functionOf(op.kind)) return nullptr;
  return std::make_unique<ReduceKernel>(op, step, step.results[0].type.element);
}

}  // namespace mir::cuda
