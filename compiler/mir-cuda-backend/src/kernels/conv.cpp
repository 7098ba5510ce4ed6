// A convolution is a matrix product of the filters and the input, which is unfolded into one column
// for each window (im2col) unless it is that already. Thin groups, as in a depthwise one, are done
// directly.

#include <algorithm>

#include "kernels/elementwise.h"
#include "kernels/kernels.h"
#include "kernels/matmul.h"
#include "kernels/pool.h"

namespace mir::cuda {
namespace {

// The input and the weights. The epilogue's operands follow.
constexpr size_t kFixedOperands = 2;
// The views of device/conv.cuh that precede the epilogue's: the result, the planes and the filters.
constexpr size_t kFixedViews = 3;

class ConvKernel : public QueuedKernel {
 public:
  ConvKernel(const ops::Conv& op, const Step& step, ElementType element)
      : QueuedKernel(step),
        op_(op),
        spatialAxes_(std::ssize(op.window.strides)),
        unfold_(ops::Pooling::Sum, element, op.window),
        matmul_(element, element, element),
        epilogue_(op.epilogue, element, step.operands.size() - kFixedOperands),
        direct_(Source({"window", "conv"}, 1)
                    .constant("kSpatial", spatialAxes_)
                    .formula(op.epilogue, element, kFixedViews,
                             step.operands.size() - kFixedOperands)) {}

 private:
  void enqueue(Queue queue, const Launch& launch) const override {
    constexpr int64_t kLeastFiltersPerGroup = 8;
    const BoundView& result = launch.results[0];
    const BoundView& x = launch.operands[0];
    const std::optional<BoundView> filters = flattenedFrom(launch.operands[1], 1);
    if (result.shape[1] / op_.groups < kLeastFiltersPerGroup || !filters || x.size() == 0)
      return enqueueDirect(queue, launch);

    const bool isInPlace = result.element == x.element && flattenedFrom(result, 2);
    const BoundView raw = isInPlace ? result : queue.scratch(denseLike(result, x.element));
    if (isPointwise(launch) && flattenedFrom(x, 2)) {
      multiply(queue, raw, *filters, *flattenedFrom(x, 2));
    } else {
      enqueueUnfolded(queue, launch, raw, *filters);
    }
    epilogue_.enqueue(queue, result, raw, launch.operands.subspan(kFixedOperands));
  }

  bool isPointwise(const Launch& launch) const {
    for (int i = 0; i < spatialAxes_; ++i) {
      if (launch.operands[1].shape[i + 2] != 1 || op_.window.strides[i] != 1 ||
          op_.window.padsBefore[i].evaluate(launch.bindings) != 0 ||
          op_.window.padsAfter[i].evaluate(launch.bindings) != 0)
        return false;
    }
    return true;
  }

  // filters: [out, depth] and columns: [batch, groups * depth, positions].
  void multiply(const Queue& queue, const BoundView& raw, const BoundView& filters,
                const BoundView& columns) const {
    const int64_t images = raw.shape[0];
    const BoundView groupedFilters = withAxisSplit(filters, 0, op_.groups);
    matmul_.enqueue(queue, {.result = withAxisSplit(*flattenedFrom(raw, 2), 1, op_.groups),
                            .a = withAxis(groupedFilters, 0, images, /*stride=*/0),
                            .b = withAxisSplit(columns, 1, op_.groups)});
  }

  // Goes by whole images while they fit in a slice, and by lines of one image otherwise.
  void enqueueUnfolded(const Queue& queue, const Launch& launch, const BoundView& raw,
                       const BoundView& filters) const {
    const int64_t lines = raw.shape[2];
    const int64_t lineBytes =
        withoutAxes(raw, 0, 3).size() * op_.groups * filters.shape[1] * bytesOf(raw.element);
    const int64_t linesAtOnce = std::max<int64_t>(queue.device().sliceBytes() / lineBytes, 1);
    const int64_t imagesAtOnce = std::max<int64_t>(linesAtOnce / lines, 1);
    for (int64_t image = 0; image < raw.shape[0]; image += imagesAtOnce) {
      for (int64_t line = 0; line < lines; line += linesAtOnce) {
        const BoundView part = sliced(sliced(raw, 0, image, imagesAtOnce), 2, line, linesAtOnce);
        Queue inner = queue;
        const BoundView images = sliced(launch.operands[0], 0, image, imagesAtOnce);
        const BoundView columns = unfold(inner, launch, images, part, line);
        multiply(inner, part, filters, columns);
      }
    }
  }

  // Writes [batch, channel, kernel..., position...] as a pooling whose windows have one tap.
  BoundView unfold(Queue& queue, const Launch& launch, const BoundView& x, const BoundView& part,
                   int64_t firstLine) const {
    BoundView unfolded = part;
    unfolded.shape[1] = x.shape[1];
    for (int i = 0; i < spatialAxes_; ++i)
      unfolded = withAxis(unfolded, 2 + i, launch.operands[1].shape[2 + i], 0);
    unfolded = queue.scratch(denseLike(unfolded, x.element));

    BoundView planes = zeroStridedLike(unfolded, x.element, x.data);
    std::copy_n(x.strides.begin(), 2, planes.strides.begin());
    Views windows = {unfolded, planes};
    addCoordinates(windows, 2 + spatialAxes_, op_.window.strides);
    for (int i = 0; i < spatialAxes_; ++i) windows[2 + i].strides[2 + i] = op_.window.dilations[i];
    unfold_.enqueue(queue, windows, {}, x, launch.bindings, firstLine);

    const int64_t positions = withoutAxes(part, 0, 2).size();
    const int64_t depth = unfolded.strides[0] / positions;
    return {.data = unfolded.data,
            .element = x.element,
            .rank = 3,
            .shape = {x.shape[0], depth, positions},
            .strides = {depth * positions, positions, 1}};
  }

  void enqueueDirect(const Queue& queue, const Launch& launch) const {
    const BoundView& x = launch.operands[0];
    const BoundView& weights = launch.operands[1];
    const BoundView result = withAxisSplit(launch.results[0], 1, op_.groups);
    BoundView planes = zeroStridedLike(result, x.element, x.data);
    planes.strides = {x.strides[0], x.strides[1] * weights.shape[1]};
    BoundView filters = zeroStridedLike(result, x.element, weights.data);
    filters.strides = {0, weights.strides[0] * result.shape[2], weights.strides[0]};
    Views windows = {result, planes, filters};
    for (const BoundView& extra : launch.operands.subspan(kFixedOperands))
      windows.add(withAxisSplit(extra, 1, op_.groups));
    addCoordinates(windows, 3, op_.window.strides);
    Views taps = {withoutAxes(weights, 0, 2)};
    addCoordinates(taps, 0, op_.window.dilations);

    Arguments arguments;
    const Rows rows = arguments.addLayout(windows);
    arguments.addLayout(taps);
    addSpatialAxes(arguments, x, op_.window, launch.bindings);
    arguments.add(weights.shape[1], byteStrideOf(x, 1), byteStrideOf(weights, 1));
    queue.launch(direct_, Grid::overPacks(rows), arguments);
  }

  const ops::Conv& op_;
  int spatialAxes_;
  PoolPass unfold_;
  Matmul matmul_;
  ElementwisePass epilogue_;
  GeneratedKernel direct_;
};

}  // namespace

std::unique_ptr<Kernel> makeKernel(const ops::Conv& op, const Step& step) {
  if (!isSupported(op.epilogue) || op.window.strides.size() > kMostSpatialAxes) return nullptr;
  return std::make_unique<ConvKernel>(op, step, step.operands[0].type.element);
}

}  // namespace mir::cuda
