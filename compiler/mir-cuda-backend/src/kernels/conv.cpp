// Convolutions work channels-last. A pointwise one is then a matrix product as it lies. The rest go
// to cuDNN, or else are unfolded. Thin groups, as in a depthwise one, are done directly.

#include <algorithm>

#include "kernels/dnn_conv.h"
#include "kernels/kernels.h"
#include "kernels/linear.h"
#include "kernels/unfolded_conv.h"
#include "lowering.h"

namespace mir::cuda {
namespace {

// The input and the weights. The epilogue's operands follow.
constexpr size_t kFixedOperands = 2;
// The views of device/conv.cuh that precede the epilogue's: the result, the planes and the filters.
constexpr size_t kFixedViews = 3;

class ConvKernel : public QueuedKernel {
 public:
  ConvKernel(const ops::Conv& op, const Step& step, ElementType element, size_t extras)
      : QueuedKernel(step),
        op_(op),
        isDirect_(hasThinGroups(*step.origin) ||
                  op.window.strides.size() > UnfoldedConv::kMostSpatialAxes),
        pointwise_(element, element, op.epilogue, extras),
        dnn_(element),
        unfolded_(op, element),
        epilogue_(op.epilogue, element, extras),
        direct_(element, [&](int width) {
          return Source({"window", "conv"}, width)
              .constant("kSpatial", std::ssize(op.window.strides))
              .formula(op.epilogue, element, kFixedViews, extras);
        }) {}

 private:
  bool readsSymbols() const override { return hasSymbolicPadding(op_.window); }

  void enqueue(Queue queue, const Launch& launch) const override {
    const BoundView& result = launch.results[0];
    const BoundView& x = launch.operands[0];
    const Sliding sliding = {op_.window, launch.bindings, x, launch.operands[1]};
    if (isDirect_ || x.size() == 0 || sliding.filters.size() == 0)
      return enqueueDirect(queue, launch, sliding);
    if (isPointwise(launch)) return enqueuePointwise(queue, launch);

    const BoundView dense = channelsLastLike(result, x.element);
    const bool isInPlace = result.element == x.element && haveSameLayout(result, dense);
    const BoundView raw = isInPlace ? result : queue.scratch(dense);
    if (!dnn_.tryEnqueue(queue, raw, sliding)) unfolded_.enqueue(queue, raw, sliding);
    epilogue_.enqueue(queue, result, raw, launch.operands.subspan(kFixedOperands));
  }

  bool isPointwise(const Launch& launch) const {
    for (size_t i = 0; i < op_.window.strides.size(); ++i) {
      if (launch.operands[1].shape[i + 2] != 1 || op_.window.strides[i] != 1 ||
          op_.window.padsBefore[i].evaluate(launch.bindings) != 0 ||
          op_.window.padsAfter[i].evaluate(launch.bindings) != 0)
        return false;
    }
    return op_.groups == 1;
  }

  void enqueuePointwise(const Queue& queue, const Launch& launch) const {
    const BoundView x = withAxisLast(launch.operands[0], 1);
    const BoundView& filters = launch.operands[1];
    BoundView weights = zeroStridedLike(x, filters.element, filters.data);
    weights.rank -= 2;
    for (const int axis : {1, 0})
      weights = withAxis(weights, weights.rank, filters.shape[axis], filters.strides[axis]);
    std::vector<BoundView> extras;
    for (const BoundView& extra : launch.operands.subspan(kFixedOperands))
      extras.push_back(withAxisLast(extra, 1));
    pointwise_.enqueue(queue, {.result = withAxisLast(launch.results[0], 1), .a = x, .b = weights},
                       extras);
  }

  void enqueueDirect(const Queue& queue, const Launch& launch, const Sliding& sliding) const {
    const BoundView& x = sliding.x;
    const BoundView& weights = sliding.filters;
    const BoundView result = withAxisSplit(launch.results[0], 1, op_.groups);
    BoundView planes = zeroStridedLike(result, x.element, x.data);
    planes.strides = {x.strides[0], x.strides[1] * weights.shape[1]};
    BoundView filters = zeroStridedLike(result, x.element, weights.data);
    filters.strides = {0, weights.strides[0] * result.shape[2], weights.strides[0]};
    Views windows = {result, planes, filters};
    for (const BoundView& extra : launch.operands.subspan(kFixedOperands))
      windows.add(withAxisSplit(extra, 1, op_.groups));
    addCoordinates(windows, 3, op_.window.strides);

    Arguments arguments;
    const int channelAxis = result.shape[2] == 1 ? 1 : 2;
    const auto [kernel, grid] = direct_.prepare(arguments, windows, channelAxis, sliding);
    arguments.add(weights.shape[1], byteStrideOf(x, 1), byteStrideOf(weights, 1));
    arguments.movePacksAlong(sliced(x, 1, 0, weights.shape[1]), 1);
    arguments.movePacksAlong(weights, 1);
    queue.launch(kernel, grid, arguments);
  }

  const ops::Conv& op_;
  bool isDirect_;
  LinearPass pointwise_;
  DnnConv dnn_;
  UnfoldedConv unfolded_;
  ElementwisePass epilogue_;
  WindowKernel direct_;
};

}  // namespace

std::unique_ptr<QueuedKernel> makeKernel(const ops::Conv& op, const Step& step) {
  if (!isSupported(op.epilogue) || op.window.strides.size() > kMostSpatialAxes) return nullptr;
  return std::make_unique<ConvKernel>(op, step, step.operands[0].type.element,
                                      step.operands.size() - kFixedOperands);
}

}  // namespace mir::cuda
