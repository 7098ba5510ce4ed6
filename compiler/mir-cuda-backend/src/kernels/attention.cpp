#include <algorithm>

#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "kernels/softmax.h"

namespace mir::cuda {
namespace {

// q, k and v. The mask's operands follow.
constexpr size_t kFixedOperands = 3;
// The views of device/one_query.cuh that precede the mask's: the result, the scores, q, k and v.
constexpr size_t kFixedViews = 5;

class AttentionKernel : public QueuedKernel {
 public:
  AttentionKernel(const ops::Attention& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        scale_(op.scale),
        matmul_(element, element, element),
        softmax_(element, {.zeroNaN = op.zeroNaN}, op.scores,
                 step.operands.size() - kFixedOperands),
        oneQuery_(
            Source({"rows", "one_query"}, 1)
                .constant("kZeroNaN", op.zeroNaN)
                .formula(op.scores, element, kFixedViews, step.operands.size() - kFixedOperands)) {}

 private:
  // Long sequences go a slice of queries at a time, so that memory grows with length, not its
  // square.
  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const int axis = result.rank - 2;
    const int64_t queries = result.shape[axis];
    if (queries == 1) return enqueueOneQuery(queue, launch);

    const BoundView& q = launch.operands[0];
    const BoundView& k = launch.operands[1];
    const BoundView& v = launch.operands[2];
    const std::span<const BoundView> extras = launch.operands.subspan(kFixedOperands);
    const int64_t bytesPerQuery =
        sliced(scoresOf(result, launch), axis, 0, 1).size() * bytesOf(result.element);
    const int64_t slice =
        std::max<int64_t>(queue.device().sliceBytes() / std::max<int64_t>(bytesPerQuery, 1), 1);
    for (int64_t first = 0; first < queries; first += slice) {
      const auto part = [&](const BoundView& view) { return sliced(view, axis, first, slice); };
      Queue inner = queue;
      const BoundView scores = inner.scratch(scoresOf(part(result), launch));
      if (scores.size() > 0) {
        matmul_.enqueue(inner,
                        {.result = scores, .a = part(q), .b = transposed(k), .scale = scale_});
        Views views = {scores, scores};
        for (const BoundView& extra : extras) views.add(part(extra));
        softmax_.enqueue(inner, views, axis + 1);
      }
      matmul_.enqueue(inner, {.result = part(result), .a = scores, .b = v});
    }
  }

  void enqueueOneQuery(Queue queue, const Launch& launch) const {
    const BoundView& result = launch.results[0];
    const BoundView& q = launch.operands[0];
    const BoundView& k = launch.operands[1];
    const BoundView& v = launch.operands[2];
    const BoundView scores = queue.scratch(scoresOf(result, launch));
    if (scores.size() == 0) return matmul_.enqueue(queue, {.result = result, .a = scores, .b = v});

    // The first element of each row of `matrix`, for each of the scores.
    const auto alongKeys = [&](const BoundView& matrix, int64_t step) {
      BoundView view = scores;
      view.data = matrix.data;
      view.element = matrix.element;
      view.strides = matrix.strides;
      view.strides[matrix.rank - 1] = step;
      return view;
    };
    const Views views({alongKeys(result, 0), scores, alongKeys(q, 0), alongKeys(k, strideOf(k, -2)),
                       alongKeys(v, strideOf(v, -2))},
                      launch.operands.subspan(kFixedOperands));
    Arguments arguments;
    const Rows rows = arguments.addLayoutAlong(views, scores.rank - 1, oneQuery_.width());
    arguments.add(extentOf(q, -1), extentOf(v, -1));
    arguments.add(strideOf(result, -1), strideOf(q, -1), strideOf(k, -1), strideOf(v, -1), scale_);
    queue.launch(oneQuery_, {.blocks = rows.count}, arguments);
  }

  static BoundView scoresOf(BoundView result, const Launch& launch) {
    constexpr size_t kRowAlignment = 16;  // In bytes. Tensor cores and vector loads need it.
    result.shape[result.rank - 1] = extentOf(launch.operands[1], -2);
    return denseLike(result, result.element, kRowAlignment / bytesOf(result.element));
  }

  double scale_;
  Matmul matmul_;
  SoftmaxPass softmax_;
  GeneratedKernel oneQuery_;
};

}  // namespace

std::unique_ptr<Kernel> makeKernel(const ops::Attention& op, const Step& step) {
  if (!isSupported(op.scores)) return nullptr;
  return std::make_unique<AttentionKernel>(op, step, step.results[0].type.element);
}

}  // namespace mir::cuda
