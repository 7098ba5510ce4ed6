#include "kernels/dnn_conv.h"

#include <algorithm>

namespace mir::cuda {
namespace {

// cuDNN has kernels of their own for the first layer of an image's network.
constexpr int kImageChannels = 4;

Source padRows(ElementType element, int width) {
  return Source({"pad_rows"}, width).type("T", bitsTypeOf(element));
}

bool isDenseChannelsLast(const BoundView& view) {
  return haveSameLayout(view, channelsLastLike(view, view.element));
}

// cuDNN tells a layout by all its strides, those of lone axes too, and wants two spatial axes.
BoundView asImages(const BoundView& view) {
  BoundView images =
      channelsLastLike(view.rank == 3 ? withAxis(view, 2, 1, 0) : view, view.element);
  images.data = view.data;
  return images;
}

Extents forImages(Extents values, int64_t neutral) {
  if (values.size() == 1) values.insert(values.begin(), neutral);
  return values;
}

}  // namespace

DnnConv::DnnConv(ElementType element)
    : padToFour_(padRows(element, kImageChannels)),
      padToVectors_(padRows(element, Source::widthFor(element))) {}

bool DnnConv::tryEnqueue(Queue queue, const BoundView& result, const Sliding& sliding) const {
  constexpr size_t kMostSpatialAxes = 3;
  const ops::Window& window = sliding.window;
  if (window.strides.size() > kMostSpatialAxes || queue.device().dnn() == nullptr) return false;
  const Extents before = evaluate(window.padsBefore, sliding.bindings);
  const Extents after = evaluate(window.padsAfter, sliding.bindings);
  const auto crops = [](int64_t pad) { return pad < 0; };
  if (std::any_of(before.begin(), before.end(), crops) ||
      std::any_of(after.begin(), after.end(), crops))
    return false;

  BoundView x = sliding.x;
  BoundView filters = sliding.filters;
  const bool isGrouped = x.shape[1] != filters.shape[1];
  // Its fast kernels read whole vectors of channels.
  const bool needsPadding = !isGrouped && x.shape[1] % padToVectors_.width() != 0;
  if (isGrouped && !isDenseChannelsLast(x)) return false;
  if (needsPadding || !isDenseChannelsLast(x)) x = withChannelsPadded(queue, x);
  if (x.shape[1] != sliding.x.shape[1]) filters = withChannelsPadded(queue, filters);
  return queue.tryCallDnn(DnnConvolution{.result = asImages(result),
                                         .input = asImages(x),
                                         .filters = asImages(filters),
                                         .strides = forImages(window.strides, 1),
                                         .dilations = forImages(window.dilations, 1),
                                         .padsBefore = forImages(before, 0),
                                         .padsAfter = forImages(after, 0)});
}

BoundView DnnConv::withChannelsPadded(Queue& queue, const BoundView& view) const {
  const GeneratedKernel& kernel = view.shape[1] <= kImageChannels ? padToFour_ : padToVectors_;
  BoundView padded = view;
  padded.shape[1] = roundUp(view.shape[1], kernel.width());
  padded = queue.scratch(channelsLastLike(padded, view.element));
  Arguments arguments;
  const Rows rows =
      arguments.addLayoutAlong({sliced(padded, 1, 0, view.shape[1]), view}, 1, kernel.width());
  queue.launch(kernel, gridOverPacks(rows), arguments);
  return padded;
}

}  // namespace mir::cuda
