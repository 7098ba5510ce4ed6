#include "kernels/unfolded_conv.h"

#include <algorithm>

namespace mir::cuda {

UnfoldedConv::UnfoldedConv(const ops::Conv& op, ElementType element)
    : groups_(op.groups),
      unfold_(element,
              [&](int width) {
                return Source({"window", "unfold"}, width)
                    .type("T", bitsTypeOf(element))
                    .constant("kSpatial", std::ssize(op.window.strides));
              }),
      matmul_(element, element, element) {}

// Goes by whole images while they fit in a slice, and by lines of one image otherwise.
void UnfoldedConv::enqueue(const Queue& queue, const BoundView& result,
                           const Sliding& sliding) const {
  const int64_t lines = result.shape[2];
  const int64_t depth = withoutAxes(sliding.filters, 0, 1).size();
  const int64_t lineBytes =
      withoutAxes(result, 0, 3).size() * groups_ * depth * bytesOf(result.element);
  const int64_t linesAtOnce = std::max<int64_t>(queue.device().sliceBytes() / lineBytes, 1);
  const int64_t imagesAtOnce = std::max<int64_t>(linesAtOnce / lines, 1);
  for (int64_t image = 0; image < result.shape[0]; image += imagesAtOnce) {
    const BoundView images = sliced(sliding.x, 0, image, imagesAtOnce);
    for (int64_t line = 0; line < lines; line += linesAtOnce) {
      const BoundView part = sliced(sliced(result, 0, image, imagesAtOnce), 2, line, linesAtOnce);
      Queue inner = queue;
      std::byte* windows =
          unfold(inner, part, {sliding.window, sliding.bindings, images, sliding.filters, line});
      multiply(inner, part, windows, sliding.filters);
    }
  }
}

// Writes [batch, position..., group, tap..., channel].
std::byte* UnfoldedConv::unfold(Queue& queue, const BoundView& part, const Sliding& sliding) const {
  const BoundView& x = sliding.x;
  const int spatialAxes = x.rank - 2;
  const int groupAxis = 1 + spatialAxes;
  const int64_t channels = sliding.filters.shape[1];
  BoundView unfolded = withAxis(withoutAxes(part, 1, 1), groupAxis, groups_, 0);
  for (int i = 0; i < spatialAxes; ++i)
    unfolded = withAxis(unfolded, unfolded.rank, sliding.filters.shape[2 + i], 0);
  const int channelAxis = unfolded.rank;
  unfolded = queue.scratch(denseLike(withAxis(unfolded, channelAxis, channels, 0), x.element));

  BoundView planes = zeroStridedLike(unfolded, x.element, x.data);
  planes.strides[0] = x.strides[0];
  planes.strides[groupAxis] = channels * x.strides[1];
  planes.strides[channelAxis] = x.strides[1];
  Views taps = {unfolded, planes};
  addCoordinates(taps, 1, sliding.window.strides);
  for (int i = 0; i < spatialAxes; ++i)
    taps[2 + i].strides[groupAxis + 1 + i] = sliding.window.dilations[i];

  Arguments arguments;
  const auto [kernel, grid] = unfold_.prepare(arguments, taps, channelAxis, sliding);
  queue.launch(kernel, grid, arguments);
  return unfolded.data;
}

void UnfoldedConv::multiply(const Queue& queue, const BoundView& part, std::byte* windows,
                            const BoundView& filters) const {
  const int64_t rows = withoutAxes(part, 1, 1).size();
  const int64_t depth = withoutAxes(filters, 0, 1).size();
  const int64_t columns = filters.shape[0] / groups_;
  const auto groupsSideBySide = [&](std::byte* data, int64_t width) {
    return BoundView{data, part.element, 3, {groups_, rows, width}, {width, groups_ * width, 1}};
  };
  const BoundView weights = {
      filters.data, part.element, 3, {groups_, depth, columns}, {columns * depth, 1, depth}};
  matmul_.enqueue(queue, {.result = groupsSideBySide(part.data, columns),
                          .a = groupsSideBySide(windows, depth),
                          .b = weights});
}

}  // namespace mir::cuda
