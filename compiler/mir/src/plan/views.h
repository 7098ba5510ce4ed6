#pragma once

#include "mir/plan.h"

namespace mir {

/// The whole of `buffer`, with the axes lying in memory in `order`.
View denseView(size_t buffer, Type type, const Axes& order);

/// An empty permutation is the identity.
View transposeView(View view, const Axes& perm);
View broadcastView(const View& view, const Shape& shape);
View sliceView(View view, const ops::Slice& slice);
/// Nothing if no strides can express it.
std::optional<View> reshapeView(const View& view, const Shape& shape);
/// The order of a copy that can be reshaped: row-major, but an axis that is contiguous now, and
/// that the reshape leaves whole, stays innermost.
Axes orderForReshape(const View& view, const Shape& shape);
/// Whichever of those the view op asks for.
std::optional<View> viewThrough(const View& view, const Op& op);

/// Moves the op's permutations and broadcasts into the step's views, as Step describes.
void normalise(Step& step);

}  // namespace mir
