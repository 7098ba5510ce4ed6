#include "kernels/attention.h"

#include <algorithm>

#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "kernels/softmax.h"

namespace mir::cuda {
namespace {

BoundView scoresOf(BoundView result, const BoundView& keys) {
  result.shape[result.rank - 1] = extentOf(keys, -2);
  return denseLike(result, result.element, kVectorBytes / bytesOf(result.element));
}

class AttentionKernel : public QueuedKernel {
 public:
  AttentionKernel(const ops::Attention& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        scale_(op.scale),
        matmul_(element, element, element),
        softmax_(element, {.zeroNaN = op.zeroNaN}, op.scores,
                 step.operands.size() - AttentionViews::kFixedOperands),
        oneQuery_(op, step),
        fused_(op, step) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    const AttentionViews views(launch);
    const bool hasKeys = extentOf(views.k, -2) > 0;
    if (hasKeys && extentOf(views.q, -2) == 1) return oneQuery_.enqueue(queue, views);
    if (hasKeys && fused_.tryEnqueue(queue, views)) return;
    enqueueProducts(queue, views);
  }

  // Long sequences go a slice of queries at a time, so that memory grows with length, not its
  // square.
  void enqueueProducts(const Queue& queue, const AttentionViews& views) const {
    const int axis = views.result.rank - 2;
    const int64_t queries = views.result.shape[axis];
    const int64_t bytesPerQuery =
        sliced(scoresOf(views.result, views.k), axis, 0, 1).size() * bytesOf(views.result.element);
    const int64_t slice =
        std::max<int64_t>(queue.device().sliceBytes() / std::max<int64_t>(bytesPerQuery, 1), 1);
    for (int64_t first = 0; first < queries; first += slice) {
      const auto part = [&](const BoundView& view) { return sliced(view, axis, first, slice); };
      Queue inner = queue;
      const BoundView scores = inner.scratch(scoresOf(part(views.result), views.k));
      if (scores.size() > 0) {
        matmul_.enqueue(
            inner,
            {.result = scores, .a = part(views.q), .b = transposed(views.k), .scale = scale_});
        Views masked = {scores, scores};
        for (const BoundView& extra : views.extras) masked.add(part(extra));
        softmax_.enqueue(inner, masked, axis + 1);
      }
      matmul_.enqueue(inner, {.result = part(views.result), .a = scores, .b = views.v});
    }
  }

  double scale_;
  Matmul matmul_;
  SoftmaxPass softmax_;
  OneQueryAttention oneQuery_;
  FusedAttention fused_;
};

}  // namespace

Views AttentionViews::alongKeys() const {
  const int axis = result.rank - 2;
  const auto starts = [&](const BoundView& matrix, int64_t step) {
    return withAxis(withoutAxes(matrix, axis, 2), axis, extentOf(k, -2), step);
  };
  Views views = {starts(result, 0), starts(q, 0), starts(k, strideOf(k, -2)),
                 starts(v, strideOf(v, -2))};
  for (const BoundView& extra : extras) views.add(withoutAxes(extra, axis, 1));
  return views;
}

std::unique_ptr<QueuedKernel> makeKernel(const ops::Attention& op, const Step& step) {
  if (!isSupported(op.scores)) return nullptr;
  return std::make_unique<AttentionKernel>(op, step, step.results[0].type.element);
}

}  // namespace mir::cuda
