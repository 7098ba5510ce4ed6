#pragma once

#include "kernels/queue.h"

namespace mir::cuda {

/// The text of a kernel that uses device/indices.cuh.
Source indexingSource(std::string_view file, int width, std::span<const View> indices);

/// What Gather and Scatter share. `picked` is the former's result and the latter's updates.
struct Indexing {
  const BoundView& data;
  const BoundView& picked;
  std::span<const BoundView> indices;
  int axis;

  int count() const { return std::ssize(indices); }
  /// The axes of `picked` from `axis` up to this one are those of the indices.
  int end() const { return axis + picked.rank - data.rank + count(); }

  BoundView dataAsPicked() const;
  BoundView asPicked(const BoundView& index) const;
  /// `picked`, with each position of the indices once.
  BoundView pickedOnce() const;

  /// Adds a layout of `views` and the indices, and then an Indexing of device/indices.cuh.
  Rows addTo(Arguments& arguments, Views views, int width, const Queue& queue,
             const Step& step) const;
};

}  // namespace mir::cuda
